;; Calls an import through a table that can change, and gives -1 if that throws. `CAUGHT` stands for a `try`.
(module
  (import "env" "base" (func $base (param i32) (result i32)))
  (table (export "table") funcref (elem $base))
  (func $call (param i32) (result i32) (call_indirect (param i32) (result i32) (local.get 0) (i32.const 0)))
  (func (export "outer") (param i32) (result i32) CAUGHT))
