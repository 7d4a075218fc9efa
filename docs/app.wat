;; The module that the examples in these pages weave. `main` returns 6.
(module
  (memory (export "memory") 1)
  (data (i32.const 16) "hello\00")
  (global $heap (mut i32) (i32.const 1024))

  (func $malloc (param $size i32) (result i32)
    (global.get $heap)
    (global.set $heap (i32.add (global.get $heap) (local.get $size))))

  (func $free (param $pointer i32))

  ;; Makes a node on each of `depth` levels, and returns their sum.
  (func $parse (param $depth i32) (result i32)
    (if (i32.eqz (local.get $depth)) (then (return (i32.const 0))))
    (i32.store (call $malloc (i32.const 16)) (local.get $depth))
    (i32.add (local.get $depth) (call $parse (i32.sub (local.get $depth) (i32.const 1)))))

  (func $render (param $text i32)
    (call $free (call $malloc (i32.const 100))))

  (func $main (export "main") (result i32)
    (call $parse (i32.const 3))
    (call $render (i32.const 16))))
