//! The two index spaces of functions: that of the input module, and that of the woven module.
//!
//! [`FunctionMap`](crate::manifest::FunctionMap) converts from the first to the second.

use serde::{Deserialize, Serialize};

/// A function's index in the input module, or one of four pseudo-functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FuncIdx(pub u32);

impl FuncIdx {
    /// The value of a `function` that was never set.
    pub const NONE: FuncIdx = FuncIdx(u32::MAX);
    /// The callee of an indirect call that is not a function of this module.
    pub const OUTSIDE: FuncIdx = FuncIdx(u32::MAX - 1);
    /// Contains the shadows of the calls that advice makes.
    pub const ADVICE: FuncIdx = FuncIdx(u32::MAX - 2);
    /// Contains the shadows of `start()` and `exit()`.
    pub const INSTANCE: FuncIdx = FuncIdx(u32::MAX - 3);

    /// Whether it is a function of the module, and not a pseudo-function.
    pub fn is_real(self) -> bool {
        self < FuncIdx::INSTANCE
    }

    /// The index, for use with a slice.
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// Encodes it as a `function` value. The pseudo-functions are 0 to 3, so zeroed state is `NONE` and values are dense.
    pub fn to_value(self) -> u32 {
        if self.is_real() { self.0 + 4 } else { u32::MAX - self.0 }
    }

    /// The inverse of [`FuncIdx::to_value`].
    pub fn from_value(value: u32) -> FuncIdx {
        FuncIdx(value.checked_sub(4).unwrap_or(u32::MAX - value))
    }

    /// The name of a pseudo-function, or `None` for a function of the module.
    pub fn pseudo_name(self) -> Option<&'static str> {
        match self {
            FuncIdx::NONE => Some("(none)"),
            FuncIdx::OUTSIDE => Some("(outside)"),
            FuncIdx::ADVICE => Some("(advice)"),
            FuncIdx::INSTANCE => Some("(instance)"),
            _ => None,
        }
    }
}

/// A function's index in the woven module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct OutputFuncIdx(pub u32);
