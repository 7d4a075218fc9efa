//! Modules and report accessors that several suites share.

use serde_json::Value;

/// `sum(n)` adds the squares of 1 to `n`. `twice` is a second caller of `square`, which no test invokes.
pub const SQUARES: &str = r#"(module
  (func $square (param i32) (result i32) (i32.mul (local.get 0) (local.get 0)))
  (func $twice (export "twice") (param i32) (result i32) (call $square (call $square (local.get 0))))
  (func $sum (export "sum") (param $n i32) (result i32) (local $total i32)
    (loop $again
      (local.set $total (i32.add (local.get $total) (call $square (local.get $n))))
      (br_if $again (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
    (local.get $total)))"#;

/// Returns a WASI command that runs `body`. `$say` writes to standard output, and `$copy` copies one read from a
/// descriptor to it. "ready\n" is at address 64.
pub fn create_wasi_command(body: &str) -> String {
    format!(
        r#"(module
  (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_read" (func $fd_read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_open" (func $path_open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "environ_sizes_get" (func $environ_sizes_get (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "environ_get" (func $environ_get (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $proc_exit (param i32)))
  (memory (export "memory") 1)
  (data (i32.const 64) "ready\nnote.txt")
  (func $say (param $address i32) (param $length i32)
    (i32.store (i32.const 0) (local.get $address))
    (i32.store (i32.const 4) (local.get $length))
    (drop (call $fd_write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8))))
  (func $copy (param $fd i32)
    (i32.store (i32.const 0) (i32.const 1024))
    (i32.store (i32.const 4) (i32.const 1024))
    (drop (call $fd_read (local.get $fd) (i32.const 0) (i32.const 1) (i32.const 8)))
    (call $say (i32.const 1024) (i32.load (i32.const 8))))
  (func $main (export "_start") {body}))"#
    )
}

/// Concatenates `create_item(index)` for each index below `count`.
pub fn repeat_item(count: usize, create_item: impl Fn(usize) -> String) -> String {
    (0..count).map(create_item).collect()
}

/// Returns the count for `function` in a report of the built-in aspect `count`.
pub fn get_call_count(report: &Value, function: &str) -> u64 {
    let row = report["state"]["count.calls"].as_array().unwrap().iter().find(|row| row["function"] == function);
    row.and_then(|row| row["value"].as_u64()).unwrap_or_else(|| panic!("no count for {function} in {report}"))
}
