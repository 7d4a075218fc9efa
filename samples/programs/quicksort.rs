//! Quicksort on random numbers, which are shuffled between sorts.

#![no_std]

#[path = "../guest.rs"]
mod guest;

use guest::Random;

#[inline(never)]
fn swap(numbers: &mut [u32], a: usize, b: usize) {
    numbers.swap(a, b);
}

#[inline(never)]
fn partition(numbers: &mut [u32]) -> usize {
    let (last, mut smaller) = (numbers.len() - 1, 0);
    for index in 0..last {
        if numbers[index] < numbers[last] {
            swap(numbers, index, smaller);
            smaller += 1;
        }
    }
    swap(numbers, smaller, last);
    smaller
}

#[inline(never)]
fn sort(numbers: &mut [u32]) -> u32 {
    if numbers.len() < 2 {
        return 0;
    }
    let pivot = partition(numbers);
    1 + sort(&mut numbers[..pivot]).max(sort(&mut numbers[pivot + 1..]))
}

#[inline(never)]
fn shuffle(numbers: &mut [u32], random: &mut Random) {
    for index in 1..numbers.len() {
        swap(numbers, index, random.below(index as u32 + 1) as usize);
    }
}

#[unsafe(no_mangle)]
extern "C" fn run(rounds: i32) -> u32 {
    let (mut numbers, mut random, mut depths) = (core::array::from_fn::<_, 50, _>(|index| index as u32), Random(1), 0);
    for _ in 0..rounds {
        shuffle(&mut numbers, &mut random);
        depths += sort(&mut numbers);
    }
    depths
}
