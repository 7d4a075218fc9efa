//! The entries of the manifest's lists: states, advice, listeners and omit conditions.
//!
//! The order of their fields and variants is the stored format.

use crate::ValueType;
use crate::text::escape_controls;
use serde::{Deserialize, Serialize};

/// One state of an aspect.
#[derive(Clone, Serialize, Deserialize)]
pub struct StateEntry {
    /// `aspect.state`
    pub name: String,
    /// The type of its values.
    pub ty: ValueType,
    /// The bits of its initial value.
    pub init: u64,
    /// The type of its implicit first key: `function`, `shadow` or `stack`.
    pub per: Option<ValueType>,
    /// The types of its explicit keys. It is empty unless the state is a map.
    pub keys: Vec<ValueType>,
    /// What its values measure.
    pub unit: Option<String>,
    /// How the values of several runs combine.
    pub merge: Merge,
    /// Whether reports show it.
    pub report: bool,
    /// Whether reports show which of its rows are zero.
    pub is_coverage: bool,
    /// Where its values are.
    pub storage: Storage,
}

impl StateEntry {
    /// The types of a row's keys: `per`, and then `keys`.
    pub(crate) fn list_key_types(&self) -> impl Iterator<Item = ValueType> {
        self.per.into_iter().chain(self.keys.iter().copied())
    }
}

/// Where the values of a state are. A global holds the value. The others hold its difference from the initial value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Storage {
    /// In a saved global.
    Global {
        /// Its index among the saved globals.
        index: u32,
    },
    /// In counter slots, which the function records assign to rows.
    Slots,
    /// In each node of the stack tree.
    Node {
        /// Its byte offset in a node.
        offset: u32,
    },
    /// In a hash map in the private memory.
    Map {
        /// The address of the map's header.
        header: u32,
    },
    /// In each frame of a `cflow` clause. Such state is never reported.
    Frame {
        /// The index of the clause.
        clause: u32,
        /// Its byte offset in a frame.
        offset: u32,
    },
}

/// How the values of several runs or threads combine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Merge {
    /// The differences from the initial value are added.
    Add,
    /// The result is the least value.
    Min,
    /// The result is the greatest value.
    Max,
    /// The result is the first value that differs from the initial value.
    None,
}

/// One advice, with the number of shadows that it applies to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WovenAdvice {
    /// The aspect's name.
    pub aspect: String,
    /// `before`, `around` and so on.
    pub kind: String,
    /// Its pointcut, with parameters substituted.
    pub pointcut: String,
    /// How many shadows matched before analysis.
    pub matched: u64,
    /// How many of the matched shadows remain after analysis.
    pub woven: u64,
    /// How many of the woven shadows have a residue.
    pub tested: u64,
}

impl WovenAdvice {
    /// Adds the counts of `other`, the advice of another module, to `totals`. Advice that `totals` lacks is appended.
    pub fn add_all(totals: &mut Vec<WovenAdvice>, other: &[WovenAdvice]) {
        let original_count = totals.len();
        for (index, advice) in other.iter().enumerate() {
            match totals[..original_count].get_mut(index) {
                Some(total) if total.aspect == advice.aspect && total.pointcut == advice.pointcut => {
                    total.matched = total.matched.saturating_add(advice.matched);
                    total.woven = total.woven.saturating_add(advice.woven);
                    total.tested = total.tested.saturating_add(advice.tested);
                }
                _ => totals.push(advice.clone()),
            }
        }
    }
}

/// A function that the host supplies to an aspect, as the import `aspect.name`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listener {
    /// The import's module.
    pub aspect: String,
    /// The import's name.
    pub name: String,
    /// Its parameters.
    pub params: Vec<Param>,
    /// The types of its results.
    pub results: Vec<ValueType>,
}

impl Listener {
    /// `aspect.name`, with control characters escaped.
    pub fn full_name(&self) -> String {
        escape_controls(&format!("{}.{}", self.aspect, self.name))
    }
}

/// A parameter of a [`Listener`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Param {
    /// Its name in the signature.
    pub name: String,
    /// Its type in advice.
    pub ty: ValueType,
}

/// One name in an `omit_if`. Both fields are indices into [`Manifest::states`](super::Manifest::states).
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct OmitCondition {
    /// The state that has the `omit_if`.
    pub state_index: u32,
    /// The `str` state that it names.
    pub reason_index: u32,
}
