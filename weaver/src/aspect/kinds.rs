//! Sets of kinds of join point.

use format::Kind;

/// A bit set, indexed by [`Kind`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Kinds(u32);

impl Kinds {
    /// The kinds that are one instruction. One shadow may be several of them at once.
    pub const INSTRUCTIONS: Kinds =
        Kinds::of(&[Kind::Instr, Kind::Call, Kind::Get, Kind::Set, Kind::Load, Kind::Store]);
    /// The kinds that are a point in the control flow and execute nothing, so that only `before` advice applies.
    pub const POINTS: Kinds = Kinds::of(&[Kind::Branch, Kind::Handler, Kind::Loop, Kind::Block, Kind::Line]);
    /// The kinds whose shadows are inside function bodies.
    pub const IN_BODIES: Kinds = Kinds::INSTRUCTIONS.or(Kinds::POINTS);

    pub const fn of(kinds: &[Kind]) -> Kinds {
        match kinds {
            [] => Kinds(0),
            [first, rest @ ..] => Kinds(1 << *first as u32).or(Kinds::of(rest)),
        }
    }

    pub const fn or(self, other: Kinds) -> Kinds {
        Kinds(self.0 | other.0)
    }

    pub fn has(self, kind: Kind) -> bool {
        self.0 & 1 << kind as u32 != 0
    }

    pub fn intersects(self, other: Kinds) -> bool {
        self.0 & other.0 != 0
    }

    pub fn is_subset_of(self, other: Kinds) -> bool {
        self.0 & !other.0 == 0
    }
}
