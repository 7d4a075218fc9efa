(module
  (import "faults" "descend" (func $descend (param i32 i32) (result i32)))
  (import "faults" "table" (table 2 funcref))
  (func $finish (param i32) (result i32) (local.get 0))
  (func $call_import (export "call_import") (param i32 i32) (result i32)
    (call $finish (call $descend (local.get 0) (local.get 1))))
  (func $call_table (export "call_table") (param i32 i32) (result i32)
    (call $finish (call_indirect (param i32 i32) (result i32) (local.get 0) (local.get 1) (i32.const 1)))))
