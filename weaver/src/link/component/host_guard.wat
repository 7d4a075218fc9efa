;; The prelude of a component whose advice calls the host. Its last core instance is the `HostCallGuard`.
(component
  (import "weave" (instance
    (export "write" (func (param "a" u32) (param "b" u32) (param "c" u32) (param "d" u32) (param "length" u32)))
    (export "clock" (func (result u64)))))
  (core func (canon lower (func 0 "write")))
  (core func (canon lower (func 0 "clock")))
  (core instance (export "write" (func 0)) (export "clock" (func 1)))
  (core module
    (import "host" "write" (func $write (param i32 i32 i32 i32 i32)))
    (import "host" "clock" (func $clock (result i64)))
    ;; The number of active calls during which host calls are blocked.
    (global $closed (export "weave:closed") (mut i32) (i32.const 0))
    (global $now (export "weave:now") (mut i64) (i64.const 0))
    ;; The buffer: 20 bytes of arguments for each pending `write`, up to $end.
    (memory (export "weave:held") 1)
    (global $end (export "weave:end") (mut i32) (i32.const 0))

    (func $flush (export "flush") (local $at i32)
      (loop $next
        (if (i32.lt_u (local.get $at) (global.get $end)) (then
          (call $write (i32.load (local.get $at)) (i32.load offset=4 (local.get $at))
            (i32.load offset=8 (local.get $at)) (i32.load offset=12 (local.get $at))
            (i32.load offset=16 (local.get $at)))
          (local.set $at (i32.add (local.get $at) (i32.const 20)))
          (br $next))))
      (global.set $end (i32.const 0)))

    (func (export "write") (param i32 i32 i32 i32 i32)
      (if (i32.gt_u (i32.shr_u (i32.add (global.get $end) (i32.const 20)) (i32.const 16))
                    (i32.sub (memory.size) (i32.const 1)))
        (then (drop (memory.grow (i32.const 1)))))
      (i32.store (global.get $end) (local.get 0))
      (i32.store offset=4 (global.get $end) (local.get 1))
      (i32.store offset=8 (global.get $end) (local.get 2))
      (i32.store offset=12 (global.get $end) (local.get 3))
      (i32.store offset=16 (global.get $end) (local.get 4))
      (global.set $end (i32.add (global.get $end) (i32.const 20)))
      (if (i32.eqz (global.get $closed)) (then (call $flush))))

    (func $read (export "clock") (result i64)
      (if (i32.eqz (global.get $closed)) (then (global.set $now (call $clock))))
      (global.get $now))

    (func $begin (drop (call $read)))
    (start $begin))
  (core instance (instantiate 0 (with "host" (instance 0)))))
