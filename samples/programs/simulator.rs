//! A simulator of ants that look for food on a ring of cells, and write down where they found it.

#![no_std]

#[path = "../guest.rs"]
mod guest;

use guest::{Random, boxed};

const CELLS: usize = 64;

struct Food(u32);

struct Ant {
    place: u32,
    eaten: u32,
}

struct World {
    cells: [Option<&'static Food>; CELLS],
    random: Random,
    log: u32,
}

impl World {
    #[inline(never)]
    fn take(&mut self, place: u32) -> Option<&'static Food> {
        self.cells[place as usize % CELLS].take()
    }

    #[inline(never)]
    fn grow(&mut self) {
        self.cells[self.random.below(CELLS as u32) as usize] = Some(boxed(Food(1 + self.random.below(9))));
    }

    /// The program's output.
    #[inline(never)]
    fn write(&mut self, place: u32) {
        self.log = self.log.wrapping_mul(31).wrapping_add(place);
    }
}

impl Ant {
    #[inline(never)]
    fn eat(&mut self, food: &Food) {
        self.eaten += food.0;
    }

    #[inline(never)]
    fn step(&mut self, world: &mut World) {
        self.place = (self.place + 1 + world.random.below(3)) % CELLS as u32;
        if let Some(food) = world.take(self.place) {
            self.eat(food);
            world.write(self.place);
        }
    }
}

#[inline(never)]
fn set_up() -> [&'static mut Ant; 8] {
    core::array::from_fn(|index| boxed(Ant { place: index as u32 * 8, eaten: 0 }))
}

#[inline(never)]
fn main_loop(world: &mut World, ants: &mut [&mut Ant]) {
    for _ in 0..16 {
        world.grow();
        for ant in &mut *ants {
            ant.step(world);
        }
    }
}

static mut WORLD: World = World { cells: [None; _], random: Random(1), log: 0 };

#[unsafe(no_mangle)]
extern "C" fn run(rounds: i32) -> u32 {
    // SAFETY: nothing else refers to it while `run` does.
    let (world, mut eaten) = (unsafe { &mut *core::hint::black_box(&raw mut WORLD) }, 0);
    for _ in 0..rounds {
        let mut ants = set_up();
        world.cells = [None; _];
        main_loop(world, &mut ants);
        eaten += ants.iter().map(|ant| ant.eaten).sum::<u32>();
    }
    core::hint::black_box(world.log);
    eaten
}
