;; Throws tag N exactly N times. The inner `try` catches none of them.
(module (tag $one) (tag $two) (tag $three) (tag $never)
  (func $throw (param i32)
    (if (i32.lt_u (local.get 0) (i32.const 1)) (then (throw $one)))
    (if (i32.lt_u (local.get 0) (i32.const 3)) (then (throw $two)))
    (throw $three))
  (func $run (export "run") (local $i i32)
    (loop $again
      (try (do (try (do (call $throw (local.get $i))) (catch $never))) (catch $one) (catch $two) (catch_all))
      (br_if $again (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 6))))))
