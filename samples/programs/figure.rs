//! A figure editor: points and lines that move. A line moves its points, and a point sets its coordinates.

#![no_std]

#[path = "../guest.rs"]
mod guest;

struct Point(i32, i32);
struct Line(Point, Point);

impl Point {
    #[inline(never)]
    fn set_x(&mut self, x: i32) {
        self.0 = x;
    }

    #[inline(never)]
    fn set_y(&mut self, y: i32) {
        self.1 = y;
    }

    #[inline(never)]
    fn move_by(&mut self, x: i32, y: i32) {
        self.set_x(self.0.wrapping_add(x));
        self.set_y(self.1.wrapping_add(y));
    }
}

impl Line {
    #[inline(never)]
    fn move_by(&mut self, x: i32, y: i32) {
        self.0.move_by(x, y);
        self.1.move_by(x, y);
    }
}

#[unsafe(no_mangle)]
extern "C" fn run(rounds: i32) -> i32 {
    let (mut point, mut line) = (Point(0, 0), Line(Point(1, 2), Point(3, 4)));
    for round in 0..rounds * 100 {
        point.move_by(round, 1);
        line.move_by(point.0, point.1);
        point.set_x(line.0.1);
        line.1.set_y(round);
    }
    point.0 ^ line.0.0 ^ line.1.1
}
