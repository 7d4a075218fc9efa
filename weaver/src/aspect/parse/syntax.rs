//! Parses advice into a syntax tree, by recursive descent. The grammar is Rust's, but a newline also ends a statement.
//!
//! No tree is higher than [`MAX_NESTING`].

use super::lexer::{self, Lexeme, Token};
use crate::aspect::ast::{Form, Header, Node, Number};
use crate::diagnostics::{Ident, SourceError, SourceResult, Span, Text};
use crate::ir::{Binary, Type, Unary};

/// The maximum depth of expressions, pointcuts and patterns. Every later stage recurses on them.
pub const MAX_NESTING: u32 = 128;

/// Parses the statements of a `do`.
pub fn parse_block(text: &Text) -> SourceResult<Node> {
    Parser::parse_all(text, |parser| parser.parse_statements(text.whole()))
}

pub fn parse_expression(text: &Text) -> SourceResult<Node> {
    Parser::parse_all(text, |parser| parser.parse_bracketed(Parser::parse_expression))
}

/// Parses the `signature` of a `[[function]]`.
pub fn parse_header(text: &Text) -> SourceResult<Header> {
    Parser::parse_all(text, |parser| {
        parser.eat_word("fn");
        let name = parser.parse_name("the function's name, as in `area(w: u32, h: u32) -> u32`")?;
        parser.expect("(")?;
        let params = parser.parse_list(")", Parser::parse_parameter)?;
        let result = match parser.eat("->") {
            true if parser.eat("(") => Type::Tuple(parser.parse_list(")", Parser::parse_type)?.into()),
            true => parser.parse_type()?,
            false => Type::unit(),
        };
        Ok(Header { name, params, result })
    })
}

/// Parses a list such as `a: u32, b: f64`.
pub fn parse_parameters(text: &Text) -> SourceResult<Vec<(Ident, Type)>> {
    Parser::parse_all(text, |parser| {
        let mut params = Vec::new();
        while (params.is_empty() || parser.eat(",")) && !matches!(parser.peek().token, Token::End) {
            params.push(parser.parse_parameter()?);
        }
        Ok(params)
    })
}

pub fn create_nesting_error(span: Span) -> SourceError {
    span.error(format!("this nests more than {MAX_NESTING} levels deep"), "split it into smaller parts")
}

struct Parser {
    lexemes: Vec<Lexeme>,
    /// The index of the next lexeme.
    index: usize,
    depth: u32,
    /// Inside parentheses or square brackets, a newline does not end a statement.
    in_brackets: bool,
}

const COMPARISON_PRECEDENCE: u8 = 3;
const CAST_PRECEDENCE: u8 = 10;

fn get_precedence(symbol: &str) -> Option<u8> {
    let levels = ["||", "&&", "== != < <= > >=", "|", "^", "&", "<< >>", "+ -", "* / %"];
    levels.iter().position(|level| level.split(' ').any(|operator| operator == symbol)).map(|level| level as u8 + 1)
}

impl Parser {
    /// Applies `parse` to `text`, and checks that it consumes all of it.
    fn parse_all<T>(text: &Text, parse: impl FnOnce(&mut Parser) -> SourceResult<T>) -> SourceResult<T> {
        let mut parser = Parser { lexemes: lexer::tokenize(text)?, index: 0, depth: 0, in_brackets: false };
        let parsed = parse(&mut parser)?;
        match parser.peek().token {
            Token::End => Ok(parsed),
            _ => Err(parser.create_unexpected_error("the end")),
        }
    }

    fn parse_parameter(&mut self) -> SourceResult<(Ident, Type)> {
        let name = self.parse_name("a name and its type, as in `size: u32`")?;
        self.expect(":")?;
        Ok((name, self.parse_type()?))
    }

    fn peek(&self) -> &Lexeme {
        &self.lexemes[self.index]
    }

    /// The next token if it is a symbol, or else the empty string.
    fn peek_symbol(&self) -> &'static str {
        if let Token::Symbol(symbol) = self.peek().token { symbol } else { "" }
    }

    fn is_at_word(&self, word: &str) -> bool {
        matches!(&self.peek().token, Token::Name(name) if name == word)
    }

    fn ends_statement(&self) -> bool {
        self.peek().starts_line && !self.in_brackets
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let found = self.peek_symbol() == symbol;
        self.index += usize::from(found);
        found
    }

    fn eat_word(&mut self, word: &str) -> bool {
        let found = self.is_at_word(word);
        self.index += usize::from(found);
        found
    }

    fn expect(&mut self, symbol: &str) -> SourceResult<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.create_unexpected_error(&format!("`{symbol}`"))) }
    }

    fn create_unexpected_error(&self, expected: &str) -> SourceError {
        let found = match &self.peek().token {
            Token::Name(name) => format!("unexpected `{name}`"),
            Token::Symbol(symbol) => format!("unexpected `{symbol}`"),
            Token::Number(..) => "unexpected number".to_owned(),
            Token::Str(_) => "unexpected string".to_owned(),
            Token::End => "unexpected end of input".to_owned(),
        };
        self.peek().span.error(found, format!("expected {expected}"))
    }

    fn parse_name(&mut self, expected: &str) -> SourceResult<Ident> {
        let Lexeme { token: Token::Name(name), span, .. } = self.peek().clone() else {
            return Err(self.create_unexpected_error(expected));
        };
        self.index += 1;
        Ok(Ident { name, span })
    }

    fn parse_type(&mut self) -> SourceResult<Type> {
        Type::parse(&self.parse_name("a type, such as `u64`")?)
    }

    /// Creates the node that begins at `start` and ends with the last token consumed.
    fn finish_node(&self, start: Span, form: Form) -> SourceResult<Node> {
        let max_height = |nodes: &[Node]| nodes.iter().map(|node| node.height).max().unwrap_or(0);
        let optional_height = |node: &Option<Box<Node>>| node.as_ref().map_or(0, |node| node.height);
        let child_height = match &form {
            Form::Number(..) | Form::Str(_) | Form::Name(_) | Form::Break | Form::Continue => 0,
            Form::Field(child, _) | Form::Unary(_, child) | Form::Cast(child, _) | Form::Let(_, _, child) => {
                child.height
            }
            Form::Index(first, rest) | Form::Call(first, rest) => first.height.max(max_height(rest)),
            Form::Binary(_, left, right)
            | Form::Logical(_, left, right)
            | Form::Assign(_, left, right)
            | Form::While(left, right) => left.height.max(right.height),
            Form::If(condition, then, otherwise) => condition.height.max(then.height).max(optional_height(otherwise)),
            Form::Tuple(elements) => max_height(elements),
            Form::Block(statements, last) => max_height(statements).max(optional_height(last)),
            Form::Return(value) => optional_height(value),
        };
        let span = start.to(self.lexemes[self.index.saturating_sub(1)].span);
        if child_height >= MAX_NESTING {
            Err(create_nesting_error(span))
        } else {
            Ok(Node { form, span, height: child_height + 1 })
        }
    }

    fn parse_nested<T>(
        &mut self,
        in_brackets: bool,
        parse: impl FnOnce(&mut Parser) -> SourceResult<T>,
    ) -> SourceResult<T> {
        if self.depth >= MAX_NESTING {
            return Err(create_nesting_error(self.peek().span));
        }
        let outer = std::mem::replace(&mut self.in_brackets, in_brackets);
        self.depth += 1;
        let parsed = parse(self);
        (self.depth, self.in_brackets) = (self.depth - 1, outer);
        parsed
    }

    fn parse_bracketed<T>(&mut self, parse: impl FnOnce(&mut Parser) -> SourceResult<T>) -> SourceResult<T> {
        self.parse_nested(true, parse)
    }

    fn parse_operand(&mut self, parse: fn(&mut Parser) -> SourceResult<Node>) -> SourceResult<Box<Node>> {
        self.parse_nested(self.in_brackets, parse).map(Box::new)
    }

    /// Parses items that are separated by commas, and consumes the `close` that follows them.
    fn parse_list<T>(&mut self, close: &str, parse_item: fn(&mut Parser) -> SourceResult<T>) -> SourceResult<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(self.parse_bracketed(parse_item)?);
            if self.peek_symbol() != close && !self.eat(",") {
                return Err(self.create_unexpected_error(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    fn parse_statements(&mut self, start: Span) -> SourceResult<Node> {
        let (mut statements, mut last) = (Vec::new(), None);
        while self.peek_symbol() != "}" && !matches!(self.peek().token, Token::End) {
            statements.extend(last.take());
            if self.eat(";") {
                continue;
            }
            let has_braces = self.is_at_word("if") || self.is_at_word("while") || self.peek_symbol() == "{";
            let mut statement = if has_braces { self.parse_primary()? } else { self.parse_statement()? };
            if has_braces && !self.peek().starts_line && !["-", "(", "["].contains(&self.peek_symbol()) {
                statement = self.parse_operators(statement, 0)?;
            }
            if !has_braces && !self.ends_statement() && ![";", "}"].contains(&self.peek_symbol()) {
                return Err(self.create_unexpected_error("`;` or a new line before it"));
            }
            last = Some(statement);
        }
        self.finish_node(start, Form::Block(statements, last.map(Box::new)))
    }

    fn parse_statement(&mut self) -> SourceResult<Node> {
        let start = self.peek().span;
        if !self.eat_word("let") {
            return self.parse_expression();
        }
        self.eat_word("mut");
        let name = self.parse_name("a name, as in `let x = 1`")?;
        let ty = if self.eat(":") { Some(self.parse_type()?) } else { None };
        self.expect("=")?;
        let value = self.parse_operand(Parser::parse_expression)?;
        self.finish_node(start, Form::Let(name, ty, value))
    }

    fn parse_braced_block(&mut self) -> SourceResult<Node> {
        let start = self.peek().span;
        self.expect("{")?;
        let block = self.parse_nested(false, |parser| parser.parse_statements(start))?;
        self.expect("}")?;
        Ok(Node { span: start.to(self.lexemes[self.index - 1].span), ..block })
    }

    fn parse_expression(&mut self) -> SourceResult<Node> {
        let first = self.parse_unary()?;
        let left = self.parse_operators(first, 0)?;
        let Some(operator) = self.peek_symbol().strip_suffix('=') else { return Ok(left) };
        self.index += 1;
        let value = self.parse_operand(Parser::parse_expression)?;
        self.finish_node(left.span, Form::Assign(Binary::from_symbol(operator), Box::new(left), value))
    }

    /// Extends `left` with the operators whose precedence is greater than `min_precedence`.
    fn parse_operators(&mut self, mut left: Node, min_precedence: u8) -> SourceResult<Node> {
        let mut has_comparison = false;
        loop {
            if min_precedence < CAST_PRECEDENCE && self.eat_word("as") {
                let ty = self.parse_type()?;
                left = self.finish_node(left.span, Form::Cast(Box::new(left), ty))?;
                continue;
            }
            let symbol = self.peek_symbol();
            // A line that starts with `-` is a new statement. No other operator can start one.
            let level = get_precedence(symbol)
                .filter(|&level| level > min_precedence && !(symbol == "-" && self.ends_statement()));
            let Some(level) = level else { return Ok(left) };
            if level == COMPARISON_PRECEDENCE && std::mem::replace(&mut has_comparison, true) {
                return Err(self.peek().span.error("comparisons cannot be chained", "write `a < b && b < c`"));
            }
            self.index += 1;
            let first = self.parse_unary()?;
            let (start, right) = (left.span, Box::new(self.parse_operators(first, level)?));
            let form = match Binary::from_symbol(symbol) {
                Some(operator) => Form::Binary(operator, Box::new(left), right),
                None => Form::Logical(symbol == "&&", Box::new(left), right),
            };
            left = self.finish_node(start, form)?;
        }
    }

    fn parse_unary(&mut self) -> SourceResult<Node> {
        let start = self.peek().span;
        let operator = match self.peek_symbol() {
            "-" => Unary::Negate,
            "!" => Unary::Not,
            _ => return self.parse_postfix(),
        };
        self.index += 1;
        let operand = self.parse_operand(Parser::parse_unary)?;
        let form = match (operator, &operand.form) {
            (Unary::Negate, Form::Number(Number::Integer(n @ 0..), ty)) => {
                Form::Number(Number::Integer(-n), ty.clone())
            }
            (Unary::Negate, Form::Number(Number::Float(narrow, wide), ty)) => {
                Form::Number(Number::Float(-narrow, -wide), ty.clone())
            }
            _ => Form::Unary(operator, operand),
        };
        self.finish_node(start, form)
    }

    fn parse_postfix(&mut self) -> SourceResult<Node> {
        let mut node = self.parse_primary()?;
        loop {
            let start = node.span;
            let form = if self.eat(".") {
                let name = match self.peek().token.clone() {
                    Token::Name(name) => name,
                    Token::Str(text) => text.string,
                    Token::Number(Number::Integer(element_index), None) => element_index.to_string(),
                    _ => return Err(self.create_unexpected_error("a name")),
                };
                self.index += 1;
                Form::Field(Box::new(node), Ident { name, span: self.lexemes[self.index - 1].span })
            } else if !self.ends_statement() && self.eat("(") {
                Form::Call(Box::new(node), self.parse_list(")", Parser::parse_expression)?)
            } else if !self.ends_statement() && self.eat("[") {
                Form::Index(Box::new(node), self.parse_list("]", Parser::parse_expression)?)
            } else {
                return Ok(node);
            };
            node = self.finish_node(start, form)?;
        }
    }

    fn parse_primary(&mut self) -> SourceResult<Node> {
        let Lexeme { token, span, .. } = self.peek().clone();
        match token {
            Token::Symbol("{") => return self.parse_braced_block(),
            Token::Symbol("(") | Token::Name(_) | Token::Number(..) | Token::Str(_) => self.index += 1,
            _ => return Err(self.create_unexpected_error("a value")),
        }
        let form = match token {
            Token::Number(number, ty) => Form::Number(number, ty),
            Token::Str(text) => Form::Str(text),
            Token::Name(name) => match name.as_str() {
                "if" => {
                    let (condition, then) =
                        (self.parse_bracketed(Parser::parse_expression)?, self.parse_braced_block()?);
                    let otherwise = match self.eat_word("else") {
                        true if self.is_at_word("if") => Some(self.parse_operand(Parser::parse_primary)?),
                        true => Some(self.parse_operand(Parser::parse_braced_block)?),
                        false => None,
                    };
                    Form::If(Box::new(condition), Box::new(then), otherwise)
                }
                "while" => Form::While(
                    Box::new(self.parse_bracketed(Parser::parse_expression)?),
                    Box::new(self.parse_braced_block()?),
                ),
                "return" if self.peek().starts_line || [";", "}"].contains(&self.peek_symbol()) => Form::Return(None),
                "return" => Form::Return(Some(self.parse_operand(Parser::parse_expression)?)),
                "break" => Form::Break,
                "continue" => Form::Continue,
                "for" | "loop" | "match" | "fn" => {
                    return Err(span.error(format!("advice has no `{name}`"), "it has `let`, `if`, `else` and `while`"));
                }
                _ if self.peek_symbol() == "!" && !self.peek().starts_line => {
                    let hint = "write `print(\"..\")`, without the `!`";
                    return Err(self.peek().span.error("advice has no macros", hint));
                }
                _ => Form::Name(name),
            },
            _ => match <[Node; 1]>::try_from(self.parse_list(")", Parser::parse_expression)?) {
                Ok([inner]) => inner.form,
                Err(parts) => Form::Tuple(parts),
            },
        };
        self.finish_node(span, form)
    }
}
