//! WASI 0.2 for a component, with waits that can be interrupted and that advance a deterministic clock.

use super::{Guest, Interrupter};
use format::abi;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, Linker, LinkerInstance, Resource, ResourceType};
use wasmtime::{Result, StoreContextMut};
use wasmtime_wasi::WasiView;
use wasmtime_wasi::clocks::WasiClocksView;
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock::Host as _;
use wasmtime_wasi::p2::bindings::io::poll::{Host as _, HostPollable};
use wasmtime_wasi::p2::bindings::io::streams::{Host as _, HostInputStream};
use wasmtime_wasi::p2::{self, DynInputStream, DynPollable};

/// The version under which Wasmtime defines the interfaces. They also satisfy imports of every earlier 0.2 version.
const VERSION: &str = "0.2.12";

/// The WASI packages that the linker defines.
const PACKAGES: [&str; 6] = ["cli", "clocks", "filesystem", "io", "random", "sockets"];

type Context<'c> = StoreContextMut<'c, Guest>;

pub fn add_to_linker(linker: &mut Linker<Guest>) -> Result<()> {
    p2::add_to_linker_sync(linker)?;
    let mut poll = linker.instance(&format!("wasi:io/poll@{VERSION}"))?;
    poll.func_wrap("poll", |mut store: Context, (pollables,): (Vec<Resource<DynPollable>>,)| {
        let interrupter = begin_wait(store.data());
        Ok((interrupter.block_on(store.data_mut().ctx().table.poll(pollables))?,))
    })?;
    poll.func_wrap("[method]pollable.block", |mut store: Context, (pollable,): (Resource<DynPollable>,)| {
        let interrupter = begin_wait(store.data());
        interrupter.block_on(HostPollable::block(store.data_mut().ctx().table, pollable))
    })?;
    let mut streams = linker.instance(&format!("wasi:io/streams@{VERSION}"))?;
    let blocking_read = |mut store: Context, (stream, length): (Resource<DynInputStream>, u64)| {
        let (interrupter, table) = (store.data().interrupter.clone(), store.data_mut().ctx().table);
        let result = interrupter.block_on(async { Ok(HostInputStream::blocking_read(table, stream, length).await) })?;
        Ok((match result {
            Ok(bytes) => Ok(bytes),
            Err(error) => Err(table.convert_stream_error(error)?),
        },))
    };
    streams.func_wrap("[method]input-stream.blocking-read", blocking_read)?;

    let mut clock = linker.instance(&format!("wasi:clocks/monotonic-clock@{VERSION}"))?;
    for (name, is_instant) in [("subscribe-duration", false), ("subscribe-instant", true)] {
        clock.func_wrap(name, move |mut store: Context, (time,): (u64,)| {
            let pollable = match store.data().clock.as_ref().map(|clock| clock.create_timer(time, is_instant)) {
                Some(timer) => {
                    let table = store.data_mut().ctx().table;
                    let timer = table.push(timer)?;
                    p2::subscribe(table, timer)
                }
                None if is_instant => store.data_mut().clocks().subscribe_instant(time),
                None => store.data_mut().clocks().subscribe_duration(time),
            };
            Ok((pollable?,))
        })?;
    }
    Ok(())
}

fn begin_wait(guest: &Guest) -> Interrupter {
    if let Some(clock) = &guest.clock {
        clock.begin_wait();
    }
    guest.interrupter.clone()
}

/// Defines each missing import of `component` as a function that traps.
/// Wasmtime's `define_unknown_imports_as_traps` would also shadow the imports of earlier WASI versions.
pub fn stub_missing_imports(linker: &mut Linker<Guest>, component: &Component) -> Result<()> {
    let (engine, mut resources) = (component.engine(), Vec::new());
    let mut define_stub = |linker: Option<&mut LinkerInstance<Guest>>, name: &str, item: ComponentItem| {
        // If an earlier import introduced the resource, this one is an alias and needs no definition.
        let is_new_resource = matches!(item, ComponentItem::Resource(resource) if !resources.contains(&resource));
        match (linker, &item) {
            (Some(linker), ComponentItem::ComponentFunc(_)) => {
                let message = format!("the import `{}` is only a stub", format::text::escape_name(name));
                linker.func_new(name, move |_, _, _, _| wasmtime::bail!("{message}"))?
            }
            (Some(linker), _) if is_new_resource => linker.resource(name, ResourceType::host::<()>(), |_, _| Ok(()))?,
            _ => {}
        }
        resources.extend(if let ComponentItem::Resource(resource) = item { Some(resource) } else { None });
        Result::<()>::Ok(())
    };
    for (name, import) in component.component_type().imports(engine) {
        let package = name.strip_prefix("wasi:").and_then(|rest| rest.split('/').next());
        let is_supplied = name == abi::HOST_MODULE
            || package.is_some_and(|package| PACKAGES.contains(&package) && name.contains("@0.2."));
        match import.ty {
            ComponentItem::ComponentInstance(instance) => {
                let mut instance_linker = (!is_supplied).then(|| linker.instance(name)).transpose()?;
                instance
                    .exports(engine)
                    .try_for_each(|(name, export)| define_stub(instance_linker.as_mut(), name, export.ty))?;
            }
            item => define_stub(Some(&mut linker.root()), name, item)?,
        }
    }
    Ok(())
}
