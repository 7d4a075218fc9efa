(module
  (import "env" "base" (func $base (result i32)))
  (func $leaf (export "leaf") (param i32) (result i32) (i32.add (call $base) (local.get 0)))
  (func $outer (export "outer") (param i32) (result i32) (call $leaf (local.get 0))))
