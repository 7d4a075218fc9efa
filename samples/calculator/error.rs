//! The calculator's errors and their messages.

use crate::decimal::{DIGIT_LIMIT, decimal};
use crate::tokens::Operator;

#[derive(Clone, Copy)]
pub enum Error<'t> {
    Usage,
    TooLong,
    UnknownWord(&'t [u8]),
    TooFewOperands(Operator),
    /// The number of values that the expression leaves on the stack, when that is not one.
    ValuesLeft(usize),
    BadValue(&'t [u8]),
    MissingVariable(u32),
    DivisionByZero,
}

/// Writes the error message in chunks.
pub fn describe(error: Error, mut write: impl FnMut(&[u8])) {
    let mut say = |parts: &[&[u8]]| parts.iter().for_each(|part| write(part));
    let digits = &mut [0; DIGIT_LIMIT];
    match error {
        Error::Usage => say(&[b"give an expression and its variables, as in '4 $0 + $1 *' 3 6"]),
        Error::TooLong => say(&[b"past a limit: an expression has at most 4096 bytes and 256 values"]),
        Error::UnknownWord(word) => say(&[b"`", word, b"` is not a 32-bit integer, a variable or one of + - * /"]),
        Error::TooFewOperands(operator) => say(&[b"`", &[operator as u8], b"` needs two operands before it"]),
        Error::ValuesLeft(0) => say(&[b"the expression is empty"]),
        Error::ValuesLeft(count) => {
            say(&[b"the expression leaves ", decimal(count as i32, digits), b" values; an operator is missing"])
        }
        Error::BadValue(word) => say(&[b"the value `", word, b"` is not a 32-bit integer"]),
        Error::MissingVariable(index) => say(&[b"no value is given for $", decimal(index as i32, digits)]),
        Error::DivisionByZero => say(&[b"division by zero"]),
    }
}
