(module
  (memory (export "memory") 1)
  (func $tick (export "tick") (param $divisor i32) (result i32) (i32.div_u (i32.const 42) (local.get $divisor))))
