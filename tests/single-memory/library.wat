;; Has a memory, a start function and a table, and reads the program's memory.
(module
  (import "program" "load_u32" (func $load (param i32) (result i32)))
  (type $reader (func (param i32) (result i32)))
  (memory 1)
  (data (i32.const 8) "\07")
  (table 1 funcref)
  (elem (i32.const 0) $load)
  (func $initialise (i32.store (i32.const 0) (i32.add (call $load (i32.const 0)) (i32.load (i32.const 8)))))
  (start $initialise)
  ;; Adds the word at `address` in the program's memory to a running total, and returns the total.
  (func (export "accumulate") (param $address i32) (result i32)
    (i32.store (i32.const 0)
      (i32.add (i32.load (i32.const 0)) (call_indirect (type $reader) (local.get $address) (i32.const 0))))
    (i32.load (i32.const 0))))
