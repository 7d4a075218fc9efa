//! The tokens of a postfix expression, and the semantics of the operators. Every backend shares them.

use crate::error::Error;

/// The maximum length of an expression, in bytes.
pub const BYTE_LIMIT: usize = 4096;
/// The maximum number of tokens in an expression, given one space between tokens.
pub const TOKEN_LIMIT: usize = BYTE_LIMIT / 2;

#[derive(Clone, Copy)]
pub enum Token {
    Number(i32),
    Variable(u32),
    Operator(Operator),
}

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Operator {
    Add = b'+',
    Subtract = b'-',
    Multiply = b'*',
    Divide = b'/',
}

impl Operator {
    /// Overflow wraps, and division truncates.
    #[inline(never)]
    pub fn apply(self, left: i32, right: i32) -> Result<i32, Error<'static>> {
        match self {
            Operator::Add => Ok(left.wrapping_add(right)),
            Operator::Subtract => Ok(left.wrapping_sub(right)),
            Operator::Multiply => Ok(left.wrapping_mul(right)),
            Operator::Divide if right == 0 => Err(Error::DivisionByZero),
            Operator::Divide => Ok(left.wrapping_div(right)),
        }
    }
}

struct Tokens<'t> {
    rest: &'t [u8],
}

impl<'t> Tokens<'t> {
    fn new(text: &'t [u8]) -> Tokens<'t> {
        Tokens { rest: text }
    }
}

impl<'t> Iterator for Tokens<'t> {
    type Item = Result<Token, Error<'t>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let word = next_word(&mut self.rest);
        (!word.is_empty()).then(|| classify(word))
    }
}

/// Empty at the end of the text.
#[inline(never)]
pub fn next_word<'t>(rest: &mut &'t [u8]) -> &'t [u8] {
    let text = rest.trim_ascii_start();
    let (word, after) = text.split_at(text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len()));
    *rest = after;
    word
}

#[inline(never)]
pub fn classify(word: &[u8]) -> Result<Token, Error<'_>> {
    let token = match word {
        b"+" => Some(Token::Operator(Operator::Add)),
        b"-" => Some(Token::Operator(Operator::Subtract)),
        b"*" => Some(Token::Operator(Operator::Multiply)),
        b"/" => Some(Token::Operator(Operator::Divide)),
        [b'$', index @ ..] if !index.starts_with(b"-") => {
            parse_number(index).map(|index| Token::Variable(index as u32))
        }
        _ => parse_number(word).map(Token::Number),
    };
    token.ok_or(Error::UnknownWord(word))
}

/// Decimal digits, after an optional `-`, that fit in 32 bits.
#[inline(never)]
pub fn parse_number(word: &[u8]) -> Option<i32> {
    let (sign, digits) = word.strip_prefix(b"-").map_or((1, word), |digits| (-1, digits));
    let append =
        |number: i32, digit: &u8| number.checked_mul(10)?.checked_add(sign * char::from(*digit).to_digit(10)? as i32);
    digits.iter().try_fold(0, append).filter(|_| !digits.is_empty())
}

/// Checks that an expression is well formed, and gives `each` its tokens.
#[inline(always)]
pub fn parse<'t>(text: &'t [u8], mut each: impl FnMut(Token)) -> Result<(), Error<'t>> {
    if text.len() > BYTE_LIMIT {
        return Err(Error::TooLong);
    }
    let mut depth = 0;
    for token in Tokens::new(text) {
        depth = match token? {
            Token::Operator(operator) if depth < 2 => return Err(Error::TooFewOperands(operator)),
            Token::Operator(_) => depth - 1,
            _ => depth + 1,
        };
        each(token?);
    }
    if depth == 1 { Ok(()) } else { Err(Error::ValuesLeft(depth)) }
}
