//! WASI preview 1, with an exit that accepts any status, and with waits that can be interrupted.

use super::Guest;
use wasmtime::{AsContextMut, Caller, Extern, Linker, Result};
use wasmtime_wasi::p1::wasi_snapshot_preview1::{self as preview1, WasiSnapshotPreview1};
use wasmtime_wasi::{I32Exit, p1};
use wiggle::{GuestMemory, GuestPtr};

const MODULE: &str = "wasi_snapshot_preview1";

pub fn add_to_linker(linker: &mut Linker<Guest>) -> Result<()> {
    p1::add_to_linker_sync(linker, |guest| &mut guest.wasi)?;
    linker.func_wrap(MODULE, "proc_exit", |status: i32| Err::<(), wasmtime::Error>(I32Exit(status).into()))?;
    linker.func_wrap(MODULE, "fd_read", fd_read)?.func_wrap(MODULE, "poll_oneoff", poll_oneoff)?;
    Ok(())
}

/// Runs the host function `call` with the caller's exported memory.
fn with_memory<T>(
    mut caller: Caller<Guest>,
    call: impl FnOnce(&mut Guest, &mut GuestMemory) -> Result<T>,
) -> Result<T> {
    let (export, fuel) = (caller.get_export("memory"), caller.as_context_mut().hostcall_fuel());
    let (mut memory, guest) = match &export {
        Some(Extern::Memory(memory)) => {
            let (bytes, guest) = memory.data_and_store_mut(&mut caller);
            (GuestMemory::Unshared(bytes), guest)
        }
        Some(Extern::SharedMemory(memory)) => (GuestMemory::Shared(memory.data()), caller.data_mut()),
        _ => wasmtime::bail!("WASI needs the module to export its memory as `memory`"),
    };
    guest.wasi.set_hostcall_fuel(fuel);
    call(guest, &mut memory)
}

fn fd_read(caller: Caller<Guest>, descriptor: i32, buffers: i32, count: i32, result: i32) -> Result<i32> {
    with_memory(caller, |guest, memory| {
        guest.interrupter.block_on(preview1::fd_read(&mut guest.wasi, memory, descriptor, buffers, count, result))
    })
}

fn poll_oneoff(caller: Caller<Guest>, subscriptions: i32, events: i32, count: i32, result: i32) -> Result<i32> {
    with_memory(caller, |guest, memory| {
        // The events may overwrite the subscriptions, so the deadline is read first.
        let clock = guest.clock.as_ref();
        let deadline = clock.and_then(|clock| clock.find_deadline(memory, subscriptions as u32, count as u32));
        let call = preview1::poll_oneoff(&mut guest.wasi, memory, subscriptions, events, count, result);
        let errno = guest.interrupter.block_on(call)?;
        if let (Some(clock), Some(deadline), 0) = (clock, deadline, errno) {
            clock.complete_poll(memory, &deadline, events as u32, result as u32)?;
        }
        Ok(errno)
    })
}

/// Passes to `write` what a woven module prints after the program has closed its standard error.
pub fn forward_closed_stderr(linker: &mut Linker<Guest>, write: impl Fn(&[u8]) + Send + Sync + 'static) -> Result<()> {
    let fd_write = move |caller: Caller<Guest>, descriptor: i32, buffers: i32, count: i32, result: i32| {
        with_memory(caller, |guest, memory| {
            // The support code writes one buffer at a time.
            if (descriptor as u32, count) != (format::abi::CLOSED_STDERR_DESCRIPTOR, 1) {
                let call = preview1::fd_write(&mut guest.wasi, memory, descriptor, buffers, count, result);
                return wasmtime_wasi::runtime::in_tokio(call);
            }
            let buffer = memory.read(GuestPtr::<p1::types::Ciovec>::new(buffers as u32))?;
            write(&memory.as_cow(buffer.buf.as_array(buffer.buf_len))?);
            memory.write(GuestPtr::<u32>::new(result as u32), buffer.buf_len)?;
            Ok(0)
        })
    };
    linker.func_wrap(MODULE, "fd_write", fd_write)?;
    Ok(())
}
