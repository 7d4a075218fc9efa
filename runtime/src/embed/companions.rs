//! Instantiates a module that was woven in single-memory mode, together with its companion modules.

use format::companion::{is_companion_name, list_companions};
use wasmtime::{AsContextMut, Engine, FrameInfo, Instance, Linker, Module};

/// The compiled companion modules of one woven module. A module that has none is instantiated as usual.
///
/// ```
/// use wasmtime::{Engine, Linker, Module, Store};
/// # let aspect = weaver::Aspect::parse("a.toml", "state.n = { type = 'u64', per = 'stack' }\nadvice = [{ before = 'execution(*)', do = 'n += 1' }]")?;
/// # let mut options = weaver::Options::default();
/// # options.single_memory = true;
/// # let woven = weaver::weave(br#"(module (memory 1) (func (export "run")))"#, &[aspect], &options)?.wasm;
/// let engine = Engine::default();
/// let (module, companions) = (Module::new(&engine, &woven)?, runtime::embed::Companions::new(&engine, &woven)?);
/// let mut store = Store::new(&engine, ());
/// let instance = companions.instantiate(&mut store, &Linker::new(&engine), &module)?;
/// instance.get_typed_func::<(), ()>(&mut store, "run")?.call(&mut store, ())?;
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Companions(Vec<(String, Module)>);

impl Companions {
    /// Compiles the companions in the custom sections of `woven`, which is a core module in the binary format.
    pub fn new(engine: &Engine, woven: &[u8]) -> wasmtime::Result<Companions> {
        let compile = |(name, wasm): (&str, &[u8])| Ok((name.to_owned(), Module::from_binary(engine, wasm)?));
        list_companions(woven)?.into_iter().map(compile).collect::<wasmtime::Result<_>>().map(Companions)
    }

    /// Instantiates `module` with the imports in `linker` and a new instance of each companion.
    pub fn instantiate<T: 'static>(
        &self,
        mut store: impl AsContextMut<Data = T>,
        linker: &Linker<T>,
        module: &Module,
    ) -> wasmtime::Result<Instance> {
        let mut linker = linker.clone();
        self.add_to_linker(&mut store, linker.allow_shadowing(true))?;
        linker.instantiate(store, module)
    }

    /// Defines a new instance of each companion in `linker`, which may then instantiate the woven module once.
    pub fn add_to_linker<T: 'static>(
        &self,
        mut store: impl AsContextMut<Data = T>,
        linker: &mut Linker<T>,
    ) -> wasmtime::Result<()> {
        for (name, module) in &self.0 {
            let instance = Instance::new(&mut store, module, &[])?;
            linker.instance(&mut store, name, instance)?;
        }
        Ok(())
    }
}

/// Whether `frame` is in a companion, and so has no function index or offset in the woven module.
pub(crate) fn is_companion_frame(frame: &FrameInfo) -> bool {
    frame.module().name().is_some_and(is_companion_name)
}
