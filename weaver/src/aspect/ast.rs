//! The untyped syntax tree of advice. The parser bounds its height, so later stages may recurse on it.

use crate::diagnostics::{Ident, Span, Text};
use crate::ir::{Binary, Type, Unary};

/// An expression or a statement.
#[derive(Clone, Debug)]
pub struct Node {
    pub form: Form,
    pub span: Span,
    /// The number of nodes on the longest path from this node to a leaf.
    pub(super) height: u32,
}

#[derive(Clone, Debug)]
pub enum Form {
    /// A literal, with the type of its suffix.
    Number(Number, Option<Type>),
    Str(Text),
    Name(String),
    Field(Box<Node>, Ident),
    Index(Box<Node>, Vec<Node>),
    Call(Box<Node>, Vec<Node>),
    Tuple(Vec<Node>),
    Unary(Unary, Box<Node>),
    Binary(Binary, Box<Node>, Box<Node>),
    /// `&&` if the flag is set, else `||`.
    Logical(bool, Box<Node>, Box<Node>),
    Cast(Box<Node>, Type),
    /// The operator of a compound assignment, the target and the value.
    Assign(Option<Binary>, Box<Node>, Box<Node>),
    Let(Ident, Option<Type>, Box<Node>),
    If(Box<Node>, Box<Node>, Option<Box<Node>>),
    While(Box<Node>, Box<Node>),
    /// Statements, and the last expression if no `;` follows it.
    Block(Vec<Node>, Option<Box<Node>>),
    Return(Option<Box<Node>>),
    Break,
    Continue,
}

/// The signature of a `[[function]]`, as in `name(a: u32) -> i32`.
pub struct Header {
    pub name: Ident,
    pub params: Vec<(Ident, Type)>,
    pub result: Type,
}

/// The value of a numeric literal or parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    /// The value rounded to each width, because rounding twice could differ.
    Float(f32, f64),
}
