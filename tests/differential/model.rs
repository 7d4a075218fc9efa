//! Interprets a random program, and counts the join points that each pointcut matches.
//!
//! `cflow` is evaluated by its definition, on a stack of join points. A tail call stays on that stack until the callee
//! returns.

use crate::pointcuts::{JoinPoint, Pointcut};
use crate::programs::{Program, STEP_LIMIT, Statement};

/// The reason that a list of statements did not complete.
enum Unwind {
    Return,
    Exception,
    /// A trap, an exit or a host error.
    Termination,
    /// An exception from a tail call, which bypasses the handlers of the calling function.
    TailCallException,
}

struct Model<'m> {
    program: &'m Program,
    pointcuts: &'m [Pointcut],
    counts: Vec<u64>,
    stack: Vec<JoinPoint>,
    seed: u32,
    steps: i32,
}

pub fn count_matches(program: &Program, pointcuts: &[Pointcut]) -> Vec<u64> {
    let mut model =
        Model { program, pointcuts, counts: vec![0; pointcuts.len()], stack: Vec::new(), seed: program.seed, steps: 0 };
    for _ in 0..crate::RUN_CALL_COUNT {
        model.steps = STEP_LIMIT;
        _ = model.run_call(None, 0, 0);
    }
    model.counts
}

impl Model<'_> {
    fn next_random(&mut self, bound: u32) -> u32 {
        self.seed = self.seed.wrapping_mul(1103515245).wrapping_add(12345);
        (self.seed >> 16) % bound
    }

    fn run_call(&mut self, caller: Option<u32>, function: u32, argument: u32) -> Result<(), Unwind> {
        for (is_call, within) in [(true, caller), (false, Some(function))] {
            self.stack.push(JoinPoint { is_call, function, within, argument });
            self.counts
                .iter_mut()
                .zip(self.pointcuts)
                .for_each(|(count, pointcut)| *count += u64::from(pointcut.matches(&self.stack)));
        }
        self.steps -= 1;
        let outcome =
            if self.steps < 0 { Ok(()) } else { self.run_block(function, &self.program.functions[function as usize]) };
        self.stack.truncate(self.stack.len() - 2);
        match outcome {
            Err(Unwind::Return) => Ok(()),
            Err(Unwind::TailCallException) => Err(Unwind::Exception),
            other => other,
        }
    }

    fn run_block(&mut self, function: u32, statements: &[Statement]) -> Result<(), Unwind> {
        statements.iter().try_for_each(|statement| self.run_statement(function, statement))
    }

    fn run_statement(&mut self, function: u32, statement: &Statement) -> Result<(), Unwind> {
        match statement {
            &Statement::Call { callee, argument, is_tail, .. } => match self.run_call(Some(function), callee, argument)
            {
                Ok(()) if is_tail => Err(Unwind::Return),
                Err(Unwind::Exception) if is_tail => Err(Unwind::TailCallException),
                outcome => outcome,
            },
            Statement::Throw => Err(Unwind::Exception),
            Statement::Try(body) => self
                .run_block(function, body)
                .or_else(|unwind| if matches!(unwind, Unwind::Exception) { Ok(()) } else { Err(unwind) }),
            Statement::If(then, otherwise) => {
                let arm = if self.next_random(2) != 0 { then } else { otherwise };
                self.run_block(function, arm)
            }
            Statement::Repeat(body) => {
                self.run_block(function, body)?;
                if self.next_random(2) != 0 { self.run_statement(function, statement) } else { Ok(()) }
            }
            // The second arm falls into the third.
            Statement::Switch(arms) => [0..1, 1..3, 2..3, 0..0, 0..1, 0..0, 0..0][self.next_random(7) as usize]
                .clone()
                .try_for_each(|arm| self.run_block(function, &arms[arm])),
            Statement::Return(_) if self.next_random(2) != 0 => Err(Unwind::Return),
            Statement::Skip(first, rest) => {
                self.run_block(function, first)?;
                if self.next_random(2) != 0 { Ok(()) } else { self.run_block(function, rest) }
            }
            Statement::Host(catches_trap) => self.run_call(None, 1, 0).or_else(|unwind| {
                if *catches_trap && matches!(unwind, Unwind::Termination) { Ok(()) } else { Err(unwind) }
            }),
            Statement::Trap(_) | Statement::Exit | Statement::HostError if self.next_random(8) == 0 => {
                Err(Unwind::Termination)
            }
            _ => Ok(()),
        }
    }
}
