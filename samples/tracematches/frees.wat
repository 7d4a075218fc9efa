;; Frees `live` blocks. Then allocates and frees the first `used` of them in rotation, for the given number of events.
(module
  (func $malloc (param $p i32) (result i32) (local.get $p))
  (func $free (param $p i32))
  (func (export "run") (param $live i32) (param $used i32) (param $events i32) (local $at i32)
    (loop $fill
      (call $free (call $malloc (i32.shl (local.get $live) (i32.const 4))))
      (br_if $fill (local.tee $live (i32.sub (local.get $live) (i32.const 1)))))
    (loop $use
      (local.set $at (select (i32.const 1) (i32.add (local.get $at) (i32.const 1)) (i32.eq (local.get $at) (local.get $used))))
      (call $free (call $malloc (i32.shl (local.get $at) (i32.const 4))))
      (br_if $use (local.tee $events (i32.sub (local.get $events) (i32.const 2)))))))
