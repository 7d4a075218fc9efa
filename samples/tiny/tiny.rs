//! `tiny`: parses an infix expression, generates its text again from the tree, and evaluates it.
//!
//! ```text
//! tiny [-v] '3 + 4 * 6 - 7'      3 + 4 * 6 - 7
//!                                = 20
//! ```
//!
//! With `-v`, the generator marks each node with brackets. The aspects beside this file are the tutorial.

#![no_std]
#![allow(static_mut_refs)]

#[path = "../decimal.rs"]
mod decimal;
#[path = "../wasi.rs"]
mod wasi;

use wasi::Stream;

const BYTE_LIMIT: usize = 1024;

#[derive(Clone, Copy)]
enum Node {
    Number(i32),
    /// `+` or `-`, and `*` or `/`, with their operands.
    Sum(u8, &'static Node, &'static Node),
    Product(u8, &'static Node, &'static Node),
    Group(&'static Node),
}

static mut NODES: [Node; BYTE_LIMIT] = [Node::Number(0); _];

struct Parser<'t> {
    rest: &'t [u8],
    nodes: usize,
}

impl Parser<'_> {
    #[inline(never)]
    fn new_node(&mut self, node: Node) -> &'static Node {
        self.nodes += 1;
        // SAFETY: each slot is written once, before a reference to it is returned.
        let place = unsafe { &mut NODES[self.nodes - 1] };
        *place = node;
        place
    }

    fn eat(&mut self, any_of: &[u8]) -> Option<u8> {
        let (&next, rest) =
            self.rest.trim_ascii_start().split_first().filter(|(next, _)| any_of.iter().any(|it| it == *next))?;
        self.rest = rest;
        Some(next)
    }

    #[inline(never)]
    fn sum(&mut self) -> &'static Node {
        let mut left = self.product();
        while let Some(operator) = self.eat(b"+-") {
            let right = self.product();
            left = self.new_node(Node::Sum(operator, left, right));
        }
        left
    }

    #[inline(never)]
    fn product(&mut self) -> &'static Node {
        let mut left = self.atom();
        while let Some(operator) = self.eat(b"*/") {
            let right = self.atom();
            left = self.new_node(Node::Product(operator, left, right));
        }
        left
    }

    #[inline(never)]
    fn atom(&mut self) -> &'static Node {
        if self.eat(b"(").is_some() {
            let inner = self.sum();
            self.eat(b")").unwrap_or_else(|| fail(b"expected `)`"));
            return self.new_node(Node::Group(inner));
        }
        let text = self.rest.trim_ascii_start();
        let (digits, rest) = text.split_at(text.iter().take_while(|it| it.is_ascii_digit()).count());
        let append = |number: i32, digit: &u8| number.checked_mul(10)?.checked_add((digit - b'0').into());
        let number = digits.iter().try_fold(0, append).filter(|_| !digits.is_empty());
        self.rest = rest;
        self.new_node(Node::Number(number.unwrap_or_else(|| fail(b"expected a 32-bit number"))))
    }
}

#[inline(never)]
fn evaluate(node: &Node) -> i32 {
    match *node {
        Node::Number(number) => number,
        Node::Group(inner) => core::hint::black_box(evaluate(inner)),
        Node::Sum(operator, left, right) | Node::Product(operator, left, right) => {
            match (evaluate(left), operator, evaluate(right)) {
                (left, b'+', right) => left.wrapping_add(right),
                (left, b'-', right) => left.wrapping_sub(right),
                (left, b'*', right) => left.wrapping_mul(right),
                (_, _, 0) => fail(b"division by zero"),
                (left, _, right) => left.wrapping_div(right),
            }
        }
    }
}

/// All generated text is meant to go through here.
#[inline(never)]
fn emit(byte: u8) {
    wasi::write(Stream::Output, &[byte]);
}

#[inline(never)]
fn generate(node: &Node, verbose: bool) {
    if verbose {
        emit(b'[');
    }
    match *node {
        Node::Number(number) => generate_number(number),
        Node::Sum(..) => generate_operation(node, verbose),
        Node::Product(..) => generate_product(node, verbose),
        Node::Group(inner) => {
            emit(b'(');
            generate(inner, verbose);
            emit(b')');
        }
    }
    if verbose {
        emit(b']');
    }
}

#[inline(never)]
fn generate_number(number: i32) {
    wasi::write(Stream::Output, decimal::decimal(number, &mut [0; _]));
}

#[inline(never)]
fn generate_product(node: &Node, verbose: bool) {
    generate_operation(node, verbose);
}

#[inline(never)]
fn generate_operation(node: &Node, verbose: bool) {
    if let Node::Sum(operator, left, right) | Node::Product(operator, left, right) = *node {
        generate(left, verbose);
        [b' ', operator, b' '].into_iter().for_each(emit);
        generate(right, verbose);
    }
}

#[inline(never)]
fn fail(why: &[u8]) -> ! {
    [b"error: ", why, b"\n"].into_iter().for_each(|part| wasi::write(Stream::Error, part));
    wasi::exit(1)
}

#[unsafe(no_mangle)]
extern "C" fn _start() {
    let (starts, text) = (&mut [core::ptr::null(); 3], &mut [0; BYTE_LIMIT]);
    let mut arguments = wasi::arguments(starts, text).unwrap_or_else(|| fail(b"give one short expression, in quotes"));
    let (verbose, expression) = match (arguments.next(), arguments.next()) {
        (Some(b"-v"), Some(expression)) => (true, expression),
        (Some(expression), None) => (false, expression),
        _ => fail(b"give one expression, as in '3 + 4 * 6 - 7'"),
    };
    let mut parser = Parser { rest: expression, nodes: 0 };
    let tree = parser.sum();
    if !parser.rest.trim_ascii().is_empty() {
        fail(b"expected an operator");
    }
    let value = evaluate(tree);
    generate(tree, verbose);
    wasi::write(Stream::Output, b"\n= ");
    wasi::write(Stream::Output, decimal::decimal(value, &mut [0; _]));
    wasi::write(Stream::Output, b"\n");
}
