//! The postfix calculator's tree backend: it parses an expression once, into a tree that each evaluation walks.
//!
//! ```text
//! 4 $0 + $1 *          *
//!                     / \
//!                    +   $1
//!                   / \
//!                  4   $0
//! ```
//!
//! The functions that a reader looks for in a report are `#[inline(never)]`, here and in the shared modules.

#![no_std]

#[path = "../decimal.rs"]
mod decimal;
mod entry;
mod error;
mod tokens;
#[path = "../wasi.rs"]
mod wasi;

use error::Error;
use tokens::{Operator, Token};

/// The backend that `entry` loads and evaluates.
type Backend = Tree;

#[derive(Clone, Copy)]
enum Node {
    Number(i32),
    Variable(u32),
    /// With the indices of its operands, which precede it.
    Operation(Operator, u16, u16),
}

/// Its nodes are in postfix order, so the last is the root.
struct Tree {
    nodes: [Node; tokens::TOKEN_LIMIT],
    length: u16,
}

impl Tree {
    const EMPTY: Tree = Tree { nodes: [Node::Number(0); tokens::TOKEN_LIMIT], length: 0 };

    #[inline(never)]
    fn parse(&mut self, text: &'static [u8]) -> Result<(), Error<'static>> {
        // The roots of the subtrees that are not yet operands of an operator.
        let (mut roots, mut depth) = ([0; tokens::TOKEN_LIMIT], 0);
        self.length = 0;
        tokens::parse(text, |token| {
            let node = match token {
                Token::Number(number) => Node::Number(number),
                Token::Variable(index) => Node::Variable(index),
                Token::Operator(operator) => {
                    depth -= 2;
                    Node::Operation(operator, roots[depth], roots[depth + 1])
                }
            };
            roots[depth] = self.add_node(node);
            depth += 1;
        })
    }

    #[inline(never)]
    fn add_node(&mut self, node: Node) -> u16 {
        self.nodes[usize::from(self.length)] = node;
        self.length += 1;
        self.length - 1
    }

    fn evaluate(&self, variables: &[i32]) -> Result<i32, Error<'static>> {
        self.walk(self.length.checked_sub(1).ok_or(Error::ValuesLeft(0))?, variables)
    }

    #[inline(never)]
    fn walk(&self, node: u16, variables: &[i32]) -> Result<i32, Error<'static>> {
        match self.nodes[usize::from(node)] {
            Node::Number(number) => Ok(number),
            Node::Variable(index) => variables.get(index as usize).copied().ok_or(Error::MissingVariable(index)),
            Node::Operation(operator, left, right) => {
                operator.apply(self.walk(left, variables)?, self.walk(right, variables)?)
            }
        }
    }
}
