//! The postfix calculator's interpreter: every evaluation reads the text of each token, and runs it on a stack.

#![no_std]

#[path = "../decimal.rs"]
mod decimal;
mod entry;
mod error;
mod tokens;
#[path = "../wasi.rs"]
mod wasi;

use core::mem::MaybeUninit;
use error::Error;
use tokens::Token;

/// The backend that `entry` loads and evaluates.
type Backend = Interpreter;

struct Interpreter {
    /// The text of each token. The unused elements are `None`, so that the array needs no data segment.
    words: [Option<&'static [u8]>; tokens::TOKEN_LIMIT],
    length: usize,
}

impl Interpreter {
    const EMPTY: Interpreter = Interpreter { words: [None; tokens::TOKEN_LIMIT], length: 0 };

    /// Checks `text` and splits it into words. Keeps no classified token.
    #[inline(never)]
    fn parse(&mut self, text: &'static [u8]) -> Result<(), Error<'static>> {
        self.length = 0;
        let mut rest = text;
        tokens::parse(text, |_| {
            self.words[self.length] = Some(tokens::next_word(&mut rest));
            self.length += 1;
        })
    }

    #[inline(never)]
    fn evaluate(&self, variables: &[i32]) -> Result<i32, Error<'static>> {
        let (mut stack, mut height) = ([MaybeUninit::uninit(); tokens::TOKEN_LIMIT], 0);
        let mut top = Err(Error::ValuesLeft(0));
        for word in self.words[..self.length].iter().flatten() {
            let value = match tokens::classify(word)? {
                Token::Number(number) => number,
                Token::Variable(index) => *variables.get(index as usize).ok_or(Error::MissingVariable(index))?,
                Token::Operator(operator) => {
                    height -= 2;
                    // SAFETY: parsing found two operands before each operator.
                    unsafe { operator.apply(stack[height].assume_init(), stack[height + 1].assume_init())? }
                }
            };
            stack[height].write(value);
            (height, top) = (height + 1, Ok(value));
        }
        top
    }
}
