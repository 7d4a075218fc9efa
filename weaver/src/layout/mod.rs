//! Everything that is decided about the whole module before code is generated: where state is stored, which imports are
//! added, which libraries are linked, and when start-up code runs. Nothing goes in the program's own memory or tables.

mod companions;
mod imports;
mod libraries;
mod recovery;
mod slots;
mod startup;
mod state;
mod state_file;

pub use companions::{Companion, CompanionFunction, MemoryOwner};
pub use imports::{Host, ImportLayout};
pub use libraries::LinkedLibraries;
pub use slots::{MAX_SLOT_GLOBALS, SlotStorage};
pub use startup::Startup;
pub use state::{GlobalIdx, GoroutineLayout, PendingCallGlobals, STARTING, StartupBuffer, StateLayout};
pub use state_file::StateFile;

use crate::analysis::Analyses;
use crate::diagnostics::Error;
use crate::matcher::ResolvedAspects;
use format::manifest::FunctionMap;

pub struct Layout<'a> {
    pub state: StateLayout,
    pub imports: ImportLayout,
    pub functions: FunctionMap,
    pub libraries: LinkedLibraries<'a>,
    pub startup: Startup,
}

impl<'a> Layout<'a> {
    pub fn new(
        aspects: &ResolvedAspects<'a>,
        analyses: &Analyses,
        memory_owner: MemoryOwner,
        slot_storage: SlotStorage,
    ) -> Result<Layout<'a>, Error> {
        let state = StateLayout::new(aspects, analyses, memory_owner, slot_storage);
        let libraries = LinkedLibraries::open(aspects)?;
        let (imports, functions) =
            ImportLayout::new(aspects, companions::list_companions(aspects, &state, &libraries))?;
        let startup = Startup::new(aspects, &state, imports.host, &libraries);
        Ok(Layout { state, imports, functions, libraries, startup })
    }
}
