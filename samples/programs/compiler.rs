//! A compiler in three phases: it builds a random expression, simplifies it, and generates code.

#![no_std]

#[path = "../guest.rs"]
mod guest;

use guest::{Random, boxed};

enum Node {
    Number(u32),
    Variable(u32),
    Operation(u32, &'static Node, &'static Node),
}

/// A list, used for both the parser's symbols and the generated code.
struct Cell(u32, Option<&'static Cell>);

#[inline(never)]
fn push(list: &mut Option<&'static Cell>, value: u32) {
    *list = Some(boxed(Cell(value, *list)));
}

#[inline(never)]
fn find(list: Option<&'static Cell>, value: u32) -> Option<&'static Cell> {
    core::iter::successors(list, |cell| cell.1).find(|cell| cell.0 == value)
}

#[inline(never)]
fn parse(random: &mut Random, depth: u32, symbols: &mut Option<&'static Cell>) -> &'static Node {
    match if depth == 0 { random.below(2) } else { 2 + random.below(3) } {
        0 => boxed(Node::Number(random.below(100))),
        1 => {
            let name = random.below(8);
            if find(*symbols, name).is_none() {
                push(symbols, name);
            }
            boxed(Node::Variable(name))
        }
        operator => {
            boxed(Node::Operation(operator, parse(random, depth - 1, symbols), parse(random, depth - 1, symbols)))
        }
    }
}

#[inline(never)]
fn simplify(node: &'static Node) -> &'static Node {
    let Node::Operation(operator, left, right) = *node else { return node };
    match (simplify(left), simplify(right)) {
        (Node::Number(a), Node::Number(b)) => boxed(Node::Number(a.wrapping_mul(operator).wrapping_add(*b))),
        (left, right) => boxed(Node::Operation(operator, left, right)),
    }
}

#[inline(never)]
fn generate(node: &Node, code: &mut Option<&'static Cell>) {
    match *node {
        Node::Number(value) | Node::Variable(value) => push(code, value),
        Node::Operation(operator, left, right) => {
            generate(left, code);
            generate(right, code);
            push(code, operator);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn run(rounds: i32) -> u32 {
    let (mut random, mut sum) = (Random(1), 0u32);
    for _ in 0..rounds {
        let mut code = None;
        generate(simplify(parse(&mut random, 4, &mut None)), &mut code);
        sum = core::iter::successors(code, |cell| cell.1)
            .fold(sum, |sum, cell| sum.wrapping_mul(31).wrapping_add(cell.0));
    }
    sum
}
