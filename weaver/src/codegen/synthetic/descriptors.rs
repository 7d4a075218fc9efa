//! Tracks the descriptor of standard error, so that `print` never writes to a file that reuses descriptor 2.
//!
//! Each import that can close or move a descriptor is replaced by a wrapper, in calls, tables, references and exports:
//!
//! ```text
//! fd_close(fd)           errno = call $import;  if errno == 0 && stderr == fd { stderr = CLOSED }
//! fd_renumber(from, to)  errno = call $import;  if errno == 0 && stderr == to { stderr = CLOSED }
//!                                               if errno == 0 && stderr was from { stderr = to }
//! ```

use crate::codegen::builder::{ObjectBuilder, SyntheticFunction};
use crate::layout::GlobalIdx;
use crate::program::FuncIdx;
use crate::toolchain::wasi::DescriptorOperation;
use format::abi::CLOSED_STDERR_DESCRIPTOR;
use wasm_encoder::ValType::I32;

pub fn define_descriptor_wrapper(out: &mut ObjectBuilder, import: FuncIdx, stderr: GlobalIdx) {
    let ((operation, import_index), signature) = (out.cx.imports.wrapped[&import], out.cx.program.signature_of(import));
    out.define_function(SyntheticFunction::StandIn(import), "track_stderr", signature, |out, params| {
        out.code.get_locals(params);
        out.code.call(import_index);
        let (result, source) = (out.code.spill_to_local(I32).index, params[0].index);
        let target = if operation == DescriptorOperation::Close { source } else { params[1].index };
        match operation {
            DescriptorOperation::Duplicate => out.code.sink().local_get(result).i32_const(0).i32_ge_s(),
            _ => out.code.sink().local_get(result).i32_eqz(),
        };
        out.code.open_if(&[]);
        let mut sink = out.code.sink();
        sink.i32_const(CLOSED_STDERR_DESCRIPTOR as i32).global_get(stderr.0);
        sink.global_get(stderr.0).local_get(target).i32_eq().select();
        if operation == DescriptorOperation::Renumber {
            sink.local_get(target).global_get(stderr.0).local_get(source).i32_ne().select();
        }
        sink.global_set(stderr.0);
        out.code.close_block();
        out.code.sink().local_get(result);
    });
}
