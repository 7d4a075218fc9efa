//! A stack whose operations have contracts, which an aspect checks by calling its own queries.

#![no_std]

#[path = "../guest.rs"]
mod guest;

use guest::Random;

const CAPACITY: usize = 32;

struct Stack {
    items: [u32; CAPACITY],
    size: usize,
}

impl Stack {
    #[inline(never)]
    fn size(&self) -> usize {
        // Read in place, so that the function takes the stack and not just this field.
        unsafe { (&raw const self.size).read_volatile() }
    }

    #[inline(never)]
    fn top(&self) -> u32 {
        self.items[self.size.wrapping_sub(1) % CAPACITY]
    }

    #[inline(never)]
    fn push(&mut self, item: u32) {
        self.items[self.size % CAPACITY] = item;
        self.size += 1;
    }

    #[inline(never)]
    fn pop(&mut self) -> u32 {
        self.size -= 1;
        self.items[self.size % CAPACITY]
    }
}

#[unsafe(no_mangle)]
extern "C" fn run(rounds: i32) -> u32 {
    let (mut stack, mut random, mut sum) = (Stack { items: [0; _], size: 0 }, Random(1), 0u32);
    for _ in 0..rounds * 10 {
        while stack.size() < 16 {
            stack.push(random.below(1000));
        }
        while stack.size() > 4 {
            sum = sum.wrapping_add(stack.top()).rotate_left(1) ^ stack.pop();
        }
    }
    sum
}
