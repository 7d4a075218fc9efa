//! Gives each state and each scope its private globals or its addresses in the private memory.
//!
//! Counter slots, which also hold per-function and per-shadow values, are numbered by the linker. They follow all of this.

use super::companions::{MemoryOwner, needs_library_companions};
use super::recovery::{EntryGlobals, RecoveryGlobals};
use super::slots::SlotStorage;
use crate::analysis::Analyses;
use crate::aspect::{Kind, Per};
use crate::indices::define_index;
use crate::ir::{Callee, ClauseId, Op, StateId, Type};
use crate::matcher::ResolvedAspects;
use crate::options::{Cflow, Opt};
use crate::plan::Scope;
use crate::program::{FuncIdx, to_nullable};
use format::abi::{GO_SCHEDULER_BYTES, HEADER_BYTES, NODE_BYTES, SUPPORT_BYTES};
use format::manifest::Storage;
use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use wasm_encoder::ValType::{self, I32, I64};

/// Each addition to a global waits for the previous one. So a sum is spread over this many, and functions alternate.
const STRIPE_COUNT: usize = 16;
const MAX_STRIPED_STATES: usize = 8;

/// The value of [`StartupBuffer::phase`] until the start function returns.
pub const STARTING: u32 = 1;

define_index! {
    /// A global's index in the output.
    GlobalIdx
}

pub struct StateLayout {
    first_global: u32,
    /// The type and initial value of each private global. Those in saved state come first: the reason for a trap, the
    /// current stack if it is tracked, and then single values.
    pub globals: Vec<(ValType, u64)>,
    pub saved_global_count: u32,
    pub storage: IndexVec<StateId, Storage>,
    /// For a sum that advice never reads, by its index in `globals`: the other globals that hold parts of it.
    stripes: FxHashMap<u32, Vec<GlobalIdx>>,
    /// For a clause, the first global tells whether it holds, and the rest are its bound values.
    scopes: FxHashMap<Scope, Vec<GlobalIdx>>,
    pub clauses: IndexVec<ClauseId, ClauseLayout>,
    /// The address of the empty stack's node, and the size of each node.
    pub root: u32,
    pub node_bytes: u32,
    /// The private memory's index, whether or not any code uses it.
    pub memory: u32,
    memory_owner: MemoryOwner,
    /// The per-stack sums that each function accumulates in globals, because their nodes are in the companion.
    pub node_sums: Vec<StateId>,
    /// Some code is almost certain to use that memory.
    pub expects_memory: bool,
    /// The support code's part of that memory is reserved.
    pub has_support: bool,
    /// Counters and dense state are in globals.
    pub has_slot_globals: bool,
    /// Slots have addresses. Those that cache a stack node or a map entry are in memory even if counters are globals.
    pub has_slot_addresses: bool,
    /// The address of the first counter slot.
    pub slots_start: u32,
    pub control: ControlGlobals,
    pub recovery: RecoveryGlobals,
    /// The address of the header of the map that keeps values while Asyncify has unwound their join point.
    pub suspended_values: Option<u32>,
    /// Invokes use these instead of the globals of [`Scope::Target`], which an exception in their target leaves changed.
    pub invoke_target: Option<[GlobalIdx; 2]>,
    /// Set if the suspended frames of a Go program are tracked.
    pub goroutines: Option<GoroutineLayout>,
}

#[derive(Clone, Copy)]
pub struct GoroutineLayout {
    /// The address of the support code's header.
    pub scheduler: u32,
    /// The function that the dispatch loop is resuming, or zero, and the address of its frame.
    pub resumed_function: GlobalIdx,
    pub resumed_frame: GlobalIdx,
    /// How many calls of dispatch loops are live, if `jp.depth` is tracked.
    pub dispatch_count: Option<GlobalIdx>,
}

/// The globals that generated code uses for itself.
#[derive(Clone, Copy, Default)]
pub struct ControlGlobals {
    /// The reason for the last `trap`: zero for none, a message's number, or -1 for formatted text.
    pub trap_reason: GlobalIdx,
    pub random_seed: Option<GlobalIdx>,
    /// Whether `start()` and `exit()` have run.
    pub has_started: Option<GlobalIdx>,
    pub has_exited: Option<GlobalIdx>,
    /// A frame below the current sequence of tail calls will leave their `cflow`s and resolve their pending calls.
    pub has_cleanup_frame: Option<GlobalIdx>,
    pub pending_call: Option<PendingCallGlobals>,
    pub startup_buffer: Option<StartupBuffer>,
}

/// The indirect call whose target is not resolved yet.
#[derive(Clone, Copy)]
pub struct PendingCallGlobals {
    pub call_id: GlobalIdx,
    pub argument_hash: GlobalIdx,
}

/// For advice that may need the host while the module's own start function runs.
#[derive(Clone, Copy)]
pub struct StartupBuffer {
    /// [`STARTING`] at first, and zero once the host is known to be ready.
    pub phase: GlobalIdx,
    /// What the clock counts from.
    pub clock_origin: GlobalIdx,
    pub has_clock: bool,
    pub has_lines: bool,
}

pub struct ClauseLayout {
    /// Its first global counts entries. Otherwise that is 0 or 1.
    pub is_counter: bool,
    /// Nothing reads that global, so only the bound values are kept.
    pub is_untested: bool,
    /// The address of its stack's header and the size of a frame, if its values and state are kept on a stack.
    pub stack: Option<(u32, u32)>,
}

/// Returns `*end`, and advances it by `size`.
fn allocate(end: &mut u32, size: u32) -> u32 {
    std::mem::replace(end, *end + size)
}

fn needs_stack(aspects: &ResolvedAspects, analyses: &Analyses, clause: ClauseId) -> bool {
    let (clause, options) = (&aspects.clauses[clause], &aspects.options);
    let mut types = clause.bound_types.iter().flatten().peekable();
    let is_requested = options.cflow < if types.peek().is_some() { Cflow::Auto } else { Cflow::Counters };
    !clause.states.is_empty()
        || is_requested
            && analyses.goroutines.is_none()
            && !options.single_memory
            && !types.any(|ty| matches!(ty, Type::Opaque(_)))
}

fn tracks_go_frames(analyses: &Analyses) -> bool {
    analyses.goroutines.as_ref().is_some_and(|goroutines| goroutines.tracks_frames)
}

fn needs_support(aspects: &ResolvedAspects, analyses: &Analyses) -> bool {
    aspects.clauses.indices().any(|clause| needs_stack(aspects, analyses, clause))
        || tracks_go_frames(analyses)
        || analyses.scopes.is_tracked(Scope::Stack)
        || aspects.states.iter().any(|(_, state)| state.is_map())
        || aspects.uses(|op| match op {
            Op::Trap(format_parts) => format_parts.len() > 1,
            Op::Print(_) | Op::Format(_) | Op::MemoryText | Op::Later(_) | Op::RunLater => true,
            _ => matches!(op, Op::Call(Callee::Support(_))),
        })
}

impl StateLayout {
    pub(super) fn new(
        aspects: &ResolvedAspects,
        analyses: &Analyses,
        memory_owner: MemoryOwner,
        slot_storage: SlotStorage,
    ) -> StateLayout {
        let (types, expects_support) = (aspects.program.types(), needs_support(aspects, analyses));
        let has_support = expects_support || aspects.may_save_values();
        let libraries_with_memory = aspects.libraries.iter().filter(|(_, library)| library.has_memory);
        let library_memory_count = if needs_library_companions(aspects) { 0 } else { libraries_with_memory.count() };
        let mut layout = StateLayout {
            first_global: types.global_count(),
            globals: Vec::new(),
            saved_global_count: 0,
            storage: IndexVec::new(),
            stripes: FxHashMap::default(),
            scopes: FxHashMap::default(),
            clauses: IndexVec::new(),
            root: 0,
            node_bytes: NODE_BYTES,
            memory: types.memory_count() + library_memory_count as u32,
            expects_memory: !aspects.options.single_memory && (expects_support || aspects.has_dense_state()),
            slots_start: if has_support { SUPPORT_BYTES } else { 0 },
            control: ControlGlobals::default(),
            recovery: RecoveryGlobals::default(),
            invoke_target: None,
            goroutines: None,
            node_sums: Vec::new(),
            suspended_values: None,
            has_slot_globals: slot_storage == SlotStorage::Globals,
            has_slot_addresses: slot_storage == SlotStorage::Memory
                || analyses.scopes.is_tracked(Scope::Stack)
                || !aspects.options.single_memory && aspects.states.iter().any(|(_, state)| state.is_map()),
            has_support,
            memory_owner,
        };
        let trap_reason = layout.add_global(I32, 0);
        layout.add_scope(analyses, Scope::Stack, [I32]);
        let frame_sizes = layout.add_states(aspects);
        layout.add_recovery_counts(analyses);
        layout.saved_global_count = layout.globals.len() as u32;
        layout.add_stripes(aspects, analyses);
        layout.add_clauses(aspects, analyses, &frame_sizes);
        layout.add_scope(analyses, Scope::Depth, [I32]);
        // The second global counts the live calls that read the target.
        layout.add_scope(analyses, Scope::Target, [I32, I32]);
        layout.suspended_values = aspects.may_save_values().then(|| allocate(&mut layout.slots_start, HEADER_BYTES));
        if layout.is_tracked(Scope::Target) && !aspects.program.invokes.by_function.is_empty() {
            layout.invoke_target = Some([layout.add_global(I32, 0), layout.add_global(I32, 0)]);
        }
        layout.goroutines = tracks_go_frames(analyses).then(|| GoroutineLayout {
            scheduler: allocate(&mut layout.slots_start, GO_SCHEDULER_BYTES),
            resumed_function: layout.add_global(I32, 0),
            resumed_frame: layout.add_global(I32, 0),
            dispatch_count: layout.is_tracked(Scope::Depth).then(|| layout.add_global(I32, 0)),
        });
        layout.add_scope_bases(analyses);
        let root_bytes = if layout.is_tracked(Scope::Stack) { layout.node_bytes } else { 0 };
        layout.root = allocate(&mut layout.slots_start, root_bytes);
        if layout.has_node_caches() {
            let is_node_sum = |&id: &StateId| {
                let state = aspects.get_state(id);
                matches!(state.per, Per::Stack) && !state.is_map() && state.ty.is_wide() && analyses.states.is_sum(id)
            };
            layout.node_sums = analyses.states.coalesced.iter().copied().filter(is_node_sum).collect();
        }
        layout.control = layout.add_control_globals(aspects, analyses, trap_reason);
        layout
    }

    fn add_global(&mut self, ty: ValType, initial_value: u64) -> GlobalIdx {
        self.globals.push((ty, initial_value));
        self.get_global(self.globals.len() as u32 - 1)
    }

    fn add_scope(&mut self, analyses: &Analyses, scope: Scope, types: impl IntoIterator<Item = ValType>) {
        if analyses.scopes.is_tracked(scope) {
            let globals = types.into_iter().map(|ty| self.add_global(ty, 0)).collect();
            self.scopes.insert(scope, globals);
        }
    }

    fn add_recovery_counts(&mut self, analyses: &Analyses) {
        self.recovery.entries = analyses
            .recovery
            .counts_entries
            .then(|| EntryGlobals { open_count: self.add_global(I32, 0), abandoned_count: self.add_global(I64, 0) });
        self.recovery.assignment_count = analyses.states.list_prepaid().next().map(|_| self.add_global(I32, 0));
    }

    fn add_scope_bases(&mut self, analyses: &Analyses) {
        let globals: Vec<_> = analyses.scopes.list_tracked().flat_map(|scope| &self.scopes[&scope]).copied().collect();
        let add_base = |global| (global, self.add_global(self.get_type(global), 0));
        self.recovery.scope_bases = globals.into_iter().map(add_base).collect();
    }

    /// Returns the size that a stack frame of each clause needs.
    fn add_states(&mut self, aspects: &ResolvedAspects) -> IndexVec<ClauseId, u32> {
        let mut frame_sizes: IndexVec<ClauseId, _> =
            aspects.clauses.iter().map(|clause| 8 * clause.bound_types.len() as u32).collect();
        for (id, (_, state)) in aspects.states.iter_enumerated() {
            let storage = match state.per {
                Per::Cflow(_) => {
                    let clause = aspects.find_owning_clause(id).expect("state that is per `cflow` has a clause");
                    let offset = allocate(&mut frame_sizes[clause], if state.is_map() { HEADER_BYTES } else { 8 });
                    Storage::Frame { clause: clause.0, offset }
                }
                _ if state.is_map() => Storage::Map { header: allocate(&mut self.slots_start, HEADER_BYTES) },
                Per::Stack => Storage::Node { offset: allocate(&mut self.node_bytes, 8) },
                Per::Function | Per::Shadow => Storage::Slots,
                Per::Instance => {
                    Storage::Global { index: self.add_global(state.ty.lowered(), state.init).0 - self.first_global }
                }
            };
            self.storage.push(storage);
        }
        frame_sizes
    }

    fn add_stripes(&mut self, aspects: &ResolvedAspects, analyses: &Analyses) {
        let stripe_count = aspects.program.defined().len().min(STRIPE_COUNT);
        for (id, (_, state)) in aspects.states.iter_enumerated().filter(|_| aspects.options.opt == Opt::Full) {
            let Storage::Global { index } = self.storage[id] else { continue };
            if analyses.states.is_sum(id) && state.ty.is_integer() && self.stripes.len() < MAX_STRIPED_STATES {
                let globals = (1..stripe_count).map(|_| self.add_global(state.ty.lowered(), 0)).collect();
                self.stripes.insert(index, globals);
            }
        }
    }

    fn add_clauses(&mut self, aspects: &ResolvedAspects, analyses: &Analyses, frame_sizes: &IndexVec<ClauseId, u32>) {
        for (id, clause) in aspects.clauses.iter_enumerated() {
            let stack = needs_stack(aspects, analyses, id)
                .then(|| (allocate(&mut self.slots_start, HEADER_BYTES), frame_sizes[id].max(8)));
            let is_counter = stack.is_some() || aspects.options.cflow < Cflow::Auto;
            let is_untested = !is_counter && analyses.cflow.as_ref().is_some_and(|cflow| !cflow.is_tested(id));
            self.clauses.push(ClauseLayout { is_counter, is_untested, stack });
            let value_types =
                clause.bound_types.iter().flatten().filter(|_| stack.is_none()).map(|ty| to_nullable(ty.lowered()));
            self.add_scope(analyses, Scope::Cflow(id), [I32].into_iter().chain(value_types));
        }
    }

    fn add_control_globals(
        &mut self,
        aspects: &ResolvedAspects,
        analyses: &Analyses,
        trap_reason: GlobalIdx,
    ) -> ControlGlobals {
        let (program, callees) = (aspects.program, &analyses.callees);
        let has_cflow = self.scopes.keys().any(|scope| matches!(scope, Scope::Cflow(_)));
        let needs_cleanup_frame = has_cflow && program.has_tail_calls || callees.has_unresolved_tail_calls;
        let has_clock = program.start.is_some() && aspects.uses(|op| *op == Op::Clock);
        let has_lines = program.start.is_some() && aspects.uses(|op| matches!(op, Op::Print(_)));
        ControlGlobals {
            trap_reason,
            random_seed: aspects.uses(|op| *op == Op::Random).then(|| self.add_global(I64, 0)),
            has_started: aspects.kinds.has(Kind::Start).then(|| self.add_global(I32, 0)),
            has_exited: aspects.exit_imports.map(|_| self.add_global(I32, 0)),
            has_cleanup_frame: needs_cleanup_frame.then(|| self.add_global(I32, 0)),
            pending_call: callees.has_pending_calls.then(|| PendingCallGlobals {
                call_id: self.add_global(I32, 0),
                argument_hash: self.add_global(I32, 0),
            }),
            startup_buffer: (has_clock || has_lines).then(|| StartupBuffer {
                phase: self.add_global(I32, STARTING.into()),
                clock_origin: self.add_global(I64, 0),
                has_clock,
                has_lines,
            }),
        }
    }

    /// Whether the private memory and the support code that uses it are in a companion.
    pub fn has_companion(&self) -> bool {
        self.memory_owner == MemoryOwner::Companion
    }

    /// Whether functions cache their stack node in globals.
    pub fn has_node_caches(&self) -> bool {
        self.has_companion() && self.is_tracked(Scope::Stack)
    }

    /// The global at `index` among the private ones.
    pub fn get_global(&self, index: u32) -> GlobalIdx {
        GlobalIdx(self.first_global + index)
    }

    /// The inverse of [`StateLayout::get_global`].
    pub fn get_private_index(&self, global: GlobalIdx) -> u32 {
        global.0 - self.first_global
    }

    /// The global of a counter slot, if slots are globals.
    pub fn get_slot_global(&self, slot: u32) -> GlobalIdx {
        self.get_global(self.globals.len() as u32 + slot)
    }

    pub fn get_type(&self, global: GlobalIdx) -> ValType {
        self.globals[self.get_private_index(global) as usize].0
    }

    /// The globals whose sum is the value of the private global at `index`.
    pub fn list_stripes(&self, index: u32) -> impl Iterator<Item = GlobalIdx> {
        [self.get_global(index)].into_iter().chain(self.stripes.get(&index).into_iter().flatten().copied())
    }

    /// The one of those that code in `function` updates.
    pub fn select_stripe(&self, index: u32, function: FuncIdx) -> GlobalIdx {
        let others = self.stripes.get(&index).map_or(&[][..], Vec::as_slice);
        others.get(function.index() % (others.len() + 1)).copied().unwrap_or(self.get_global(index))
    }

    pub fn is_tracked(&self, scope: Scope) -> bool {
        self.scopes.contains_key(&scope)
    }

    pub fn get_scope_globals(&self, scope: Scope) -> &[GlobalIdx] {
        &self.scopes[&scope]
    }
}
