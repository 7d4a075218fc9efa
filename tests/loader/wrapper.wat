;; Calls an import through a table that can change. The import calls back, with the same first arguments.
(module
  (type $super (sub (func (param i32 i32 i32 i32 eqref) (result i32))))
  (type $t (sub $super (func (param i32 i32 i32 i32 anyref) (result i32))))
  (import "env" "base" (func $base (type $t)))
  (table (export "table") funcref (elem $base $own $boom))
  (func $own (export "own") (type $t) (i32.add (local.get 0) (local.get 3)))
  (func $super (export "super") (type $super) (i32.add (local.get 0) (local.get 3)))
  (func $boom (type $t) (unreachable))
  (func (export "plain") (param $slot i32) (result i32)
    (call_indirect (type $t) (i32.const 1) (i32.const 2) (i32.const 3) (i32.const 4) (ref.null any) (local.get $slot)))
  (func (export "tail") (param $slot i32) (result i32)
    (return_call_indirect (type $t)
      (i32.const 1) (i32.const 2) (i32.const 3) (i32.const 4) (ref.null any) (local.get $slot))))
