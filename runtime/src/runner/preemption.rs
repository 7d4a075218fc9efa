//! Stops a guest with a signal, so that its code needs no epoch check in each loop and call.
//!
//! The handler simulates a call from the interrupted instruction to an `unreachable` in a helper module. Wasmtime then
//! unwinds the guest as after any trap. That is possible only in a function of the guest. Elsewhere, the thread may be:
//!
//! - in the host, as for an import or `memory.fill`. The handler makes the guest's code non-executable, so the return faults.
//! - in a trampoline after that fault. The thread is single-stepped until it reaches a function or the host.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use wasmtime::unix::StoreExt;
use wasmtime::{Engine, Module, Store};

/// It is ignored by default, and only sockets with out-of-band data raise it otherwise.
const SIGNAL: c_int = libc::SIGURG;
/// The bit of `RFLAGS` that raises `SIGTRAP` after each instruction.
const TRAP_FLAG: i64 = 0x100;

/// The support code updates its tables in several steps, so a synthetic function is stopped only after this many steps.
const MAX_SYNTHETIC_STEPS: u32 = 100_000;
/// The steps that a signal in a synthetic function counts as.
const STEPS_PER_SIGNAL: u32 = 50;

thread_local! {
    /// Null unless this thread is in [`Preemption::run`].
    static CURRENT: Cell<*const Preemption> = const { Cell::new(std::ptr::null()) };
}

/// The machine code of one function of the guest.
pub struct FunctionCode {
    pub addresses: Range<usize>,
    pub is_synthetic: bool,
}

/// Connects the thread that runs a guest with the thread that may stop it.
#[derive(Default)]
pub struct Preemption {
    /// The addresses of the guest's functions and trampolines. They start at a page boundary.
    text: Range<usize>,
    thread: OnceLock<libc::pthread_t>,
    targets: OnceLock<Targets>,
    synthetic_step_count: AtomicU32,
    is_enabled: AtomicBool,
    has_preempted: AtomicBool,
}

struct Targets {
    /// Sorted by address.
    functions: Vec<FunctionCode>,
    trap_address: usize,
    /// Owns the code at `trap_address`.
    _trap_module: Module,
}

/// The registers of the code that a signal interrupted.
type Registers = [libc::greg_t; 23];
const PC: usize = libc::REG_RIP as usize;
const SP: usize = libc::REG_RSP as usize;
const FP: usize = libc::REG_RBP as usize;
const FLAGS: usize = libc::REG_EFL as usize;

impl Preemption {
    /// `text` is the guest's machine code, which must outlive the result.
    pub fn new(text: &[u8]) -> Preemption {
        let start = text.as_ptr().addr();
        Preemption { text: start..start + text.len(), ..Preemption::default() }
    }

    /// Runs `guest` on this thread, which must not be joined while [`Preemption::send_signal`] may be called.
    /// `guest` must pass its store to [`attach_store`].
    pub fn run<T>(&self, guest: impl FnOnce() -> T) -> T {
        struct Registration<'p>(&'p Preemption);
        impl Drop for Registration<'_> {
            fn drop(&mut self) {
                set_enabled(false);
                self.0.targets.get().into_iter().for_each(|_| self.0.set_executable(true));
                CURRENT.set(std::ptr::null());
            }
        }
        // SAFETY: `pthread_self` has no preconditions.
        self.thread.get_or_init(|| unsafe { libc::pthread_self() });
        self.is_enabled.store(true, SeqCst);
        CURRENT.set(self);
        let _registration = Registration(self);
        guest()
    }

    /// Tries once to stop the guest. `list_functions` is called only the first time.
    pub fn send_signal(&self, engine: &Engine, list_functions: impl FnOnce() -> Vec<FunctionCode>) {
        let Some(&thread) = self.thread.get() else { return };
        self.targets.get_or_init(|| {
            [SIGNAL, libc::SIGTRAP].into_iter().for_each(install_handler);
            Targets::new(engine, list_functions())
        });
        // SAFETY: the thread has not been joined, so its ID is valid.
        unsafe { libc::pthread_kill(thread, SIGNAL) };
    }

    /// Whether a signal ended a call into the guest.
    pub fn has_preempted(&self) -> bool {
        self.has_preempted.load(SeqCst)
    }

    fn set_executable(&self, is_executable: bool) {
        let protection = libc::PROT_READ | if is_executable { libc::PROT_EXEC } else { 0 };
        // SAFETY: the pages contain only the guest's code, and each thread that runs it handles the fault.
        unsafe { libc::mprotect(self.text.start as *mut c_void, self.text.len(), protection) };
    }

    /// Stops the guest at `registers`, or prepares to stop it later. It is async-signal-safe.
    fn stop_guest(&self, registers: &mut Registers, is_stepping: bool) {
        let pc = registers[PC] as usize;
        let was_stepping = registers[FLAGS] & TRAP_FLAG != 0;
        registers[FLAGS] &= !TRAP_FLAG;
        let Some(Targets { functions, trap_address, .. }) = self.targets.get() else { return };
        if !self.is_enabled.load(SeqCst) {
            return;
        }
        if !self.text.contains(&pc) {
            return self.set_executable(false);
        }
        let function = functions.get(functions.partition_point(|function| function.addresses.end <= pc));
        let step_count = if is_stepping { 1 } else { STEPS_PER_SIGNAL };
        let is_stoppable = |function: &FunctionCode| {
            function.addresses.contains(&pc)
                && (!function.is_synthetic
                    || self.synthetic_step_count.fetch_add(step_count, SeqCst) >= MAX_SYNTHETIC_STEPS)
        };
        if function.is_some_and(is_stoppable) {
            self.is_enabled.store(false, SeqCst);
            self.has_preempted.store(true, SeqCst);
            self.set_executable(true);
            simulate_call(registers, *trap_address);
        } else if is_stepping || was_stepping {
            registers[FLAGS] |= TRAP_FLAG;
        }
    }
}

fn with_current<T>(action: impl FnOnce(&Preemption) -> T) -> Option<T> {
    // SAFETY: the pointer is null, or `Preemption::run` borrows its target further up this thread's stack.
    unsafe { CURRENT.get().as_ref() }.map(action)
}

/// Sets whether a signal may stop the guest that the current thread runs.
pub fn set_enabled(is_enabled: bool) {
    with_current(|preemption| preemption.is_enabled.store(is_enabled, SeqCst));
}

/// Makes `store` handle the fault that follows a return to non-executable code.
pub fn attach_store<T>(store: &mut Store<T>) {
    let handle_fault = |signal, info: *const libc::siginfo_t, context: *const c_void| {
        // SAFETY: Wasmtime passes on the arguments of its own handler, and uses neither meanwhile.
        let (address, registers) = unsafe { ((*info).si_addr().addr(), get_registers(context.cast_mut())) };
        let handle_fetch = |preemption: &Preemption| {
            let is_fetch = signal == libc::SIGSEGV && preemption.text.contains(&address);
            if is_fetch {
                preemption.set_executable(true);
                preemption.stop_guest(registers, true);
            }
            is_fetch
        };
        with_current(handle_fetch).unwrap_or(false)
    };
    // SAFETY: the handler is async-signal-safe.
    unsafe { store.set_signal_handler(handle_fault) };
}

impl Targets {
    fn new(engine: &Engine, mut functions: Vec<FunctionCode>) -> Targets {
        const UD2: [u8; 2] = [0x0f, 0x0b];
        let wasm = format::module::to_binary(b"(module (func unreachable))").expect("the text is valid");
        let module = Module::from_binary(engine, &wasm).expect("every engine compiles this module");
        let function = module.functions().next().expect("the module has a function");
        let code = &module.text()[function.offset..][..function.len];
        let trap_offset = code.windows(2).position(|bytes| bytes == UD2).expect("`unreachable` compiles to `ud2`");
        functions.sort_unstable_by_key(|function| function.addresses.start);
        Targets { functions, trap_address: code.as_ptr().addr() + trap_offset, _trap_module: module }
    }
}

fn install_handler(signal: c_int) {
    // SAFETY: a zeroed `sigaction` is valid, and the handler has the signature that `SA_SIGINFO` requires.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handle_signal as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        libc::sigaddset(&mut action.sa_mask, SIGNAL);
        libc::sigaction(signal, &action, std::ptr::null_mut());
    }
}

/// `context` must be the third argument of a running signal handler, and have no other reference.
unsafe fn get_registers<'c>(context: *mut c_void) -> &'c mut Registers {
    unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs }
}

unsafe extern "C" fn handle_signal(signal: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes the context of the interrupted code, which nothing else refers to.
    let registers = unsafe { get_registers(context) };
    with_current(|preemption| preemption.stop_guest(registers, signal == libc::SIGTRAP));
}

fn simulate_call(registers: &mut Registers, callee_address: usize) {
    // A stack trace looks up the byte before each return address.
    let (frame, frame_address) = ([registers[FP], registers[PC] + 1], (registers[SP] - 32) & !15);
    // SAFETY: the frame lies in the red zone below the stack pointer, which neither Cranelift's code nor the kernel uses.
    // Cranelift's code keeps a valid frame pointer at every instruction, and it is never resumed.
    unsafe { (frame_address as *mut [i64; 2]).write(frame) };
    (registers[PC], registers[SP], registers[FP]) = (callee_address as i64, frame_address, frame_address);
}
