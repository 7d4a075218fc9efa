;; Four cases that a JIT may or may not optimise.
(module
  (func $small (param $n i32) (result i32) (i32.add (local.get $n) (i32.const 1)))
  (func $call (export "call") (param $n i32) (result i32) (call $small (local.get $n)))

  (func $loop (export "loop") (result i32) (local $i i32) (local $sum i32)
    (loop $next
      (local.set $sum (i32.add (local.get $sum) (local.get $i)))
      (br_if $next (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 4))))
    (local.get $sum))

  (func $dead (export "dead") (param $n i32) (result i32)
    (drop (i32.mul (local.get $n) (local.get $n)))
    (if (i32.const 0) (then (return (call $small (local.get $n)))))
    (local.get $n))

  (func $sqrt (export "sqrt") (param $x f64) (result f64)
    (f64.add (f64.sqrt (local.get $x)) (f64.sqrt (f64.const 16)))))
