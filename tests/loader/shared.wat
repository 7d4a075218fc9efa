;; Address 0 counts the ticks of all threads. Address 4 counts the threads that have finished.
(module
  (import "env" "memory" (memory 1 1 shared))
  (func $tick (drop (i32.atomic.rmw.add (i32.const 0) (i32.const 1))))
  (func $work (export "work") (param $ticks i32)
    (loop $again
      (call $tick)
      (br_if $again (local.tee $ticks (i32.sub (local.get $ticks) (i32.const 1))))))
  (func $done (export "done") (drop (i32.atomic.rmw.add (i32.const 4) (i32.const 1))))
  ;; Never returns, like a thread in a pool.
  (func (export "wait")
    (call $done)
    (loop $again
      (drop (memory.atomic.wait32 (i32.const 8) (i32.const 0) (i64.const -1)))
      (br $again)))
  (func (export "spin")
    (call $tick)
    (call $done)
    (loop $again (call $tick) (br $again))))
