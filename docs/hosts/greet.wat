;; A WASI 0.2 command that greets each of its arguments. `quit` exits, `crash` traps, and `wait` sleeps.
(component $top
  (import "wasi:io/error@0.2.0" (instance $errors (export "error" (type (sub resource)))))
  (alias export $errors "error" (type $error))
  (import "wasi:io/poll@0.2.0" (instance $poll
    (export "pollable" (type $p (sub resource)))
    (export "[method]pollable.block" (func (param "self" (borrow $p))))))
  (alias export $poll "pollable" (type $pollable))
  (import "wasi:clocks/monotonic-clock@0.2.0" (instance $clock
    (export "subscribe-duration" (func (param "when" u64) (result (own $pollable))))))
  (import "wasi:io/streams@0.2.0" (instance $streams
    (export "output-stream" (type $out (sub resource)))
    (type $cases (variant (case "last-operation-failed" (own $error)) (case "closed")))
    (export "stream-error" (type $failure (eq $cases)))
    (export "[method]output-stream.blocking-write-and-flush"
      (func (param "self" (borrow $out)) (param "contents" (list u8)) (result (result (error $failure)))))))
  (alias export $streams "output-stream" (type $stream))
  (import "wasi:cli/stdout@0.2.0" (instance $stdout (export "get-stdout" (func (result (own $stream))))))
  (import "wasi:cli/environment@0.2.0" (instance $environment (export "get-arguments" (func (result (list string))))))
  (import "wasi:cli/exit@0.2.0" (instance $exit (export "exit" (func (param "status" (result))))))

  (core module $libc
    (memory (export "memory") 1)
    (global $top (mut i32) (i32.const 1024))
    (func $realloc (export "cabi_realloc") (param i32 i32 i32) (param $size i32) (result i32)
      (global.get $top)
      (global.set $top (i32.and (i32.add (global.get $top) (i32.add (local.get $size) (i32.const 7))) (i32.const -8)))))
  (core instance $libc (instantiate $libc))
  (alias core export $libc "memory" (core memory $memory))
  (alias core export $libc "cabi_realloc" (core func $realloc))

  (core func $arguments (canon lower (func $environment "get-arguments") (memory $memory) (realloc $realloc)))
  (core func $stdout (canon lower (func $stdout "get-stdout")))
  (core func $write (canon lower (func $streams "[method]output-stream.blocking-write-and-flush") (memory $memory)))
  (core func $exit (canon lower (func $exit "exit")))
  (core func $timer (canon lower (func $clock "subscribe-duration")))
  (core func $block (canon lower (func $poll "[method]pollable.block")))

  (core module $main
    (import "libc" "memory" (memory 1))
    (import "host" "arguments" (func $arguments (param i32)))
    (import "host" "stdout" (func $stdout (result i32)))
    (import "host" "write" (func $write (param i32 i32 i32 i32)))
    (import "host" "timer" (func $timer (param i64) (result i32)))
    (import "host" "block" (func $block (param i32)))
    (import "wasi:cli/exit@0.2.0" "exit" (func $exit (param i32)))
    (data (i32.const 32) "hello, \n")
    (func $put (param $text i32) (param $length i32)
      (call $write (call $stdout) (local.get $text) (local.get $length) (i32.const 16)))
    (func $greet (param $name i32) (param $length i32)
      (if (i32.eq (i32.load (local.get $name)) (i32.const 0x74697571)) (then (call $exit (i32.const 1))))
      (drop (i32.div_u (i32.const 1) (i32.ne (i32.load (local.get $name)) (i32.const 0x73617263))))
      (call $put (i32.const 32) (i32.const 7))
      (call $put (local.get $name) (local.get $length))
      (call $put (i32.const 39) (i32.const 1))
      (if (i32.eq (i32.load (local.get $name)) (i32.const 0x74696177))
        (then (call $block (call $timer (i64.const 60_000_000_000))))))
    (func $run (export "run") (result i32) (local $at i32) (local $left i32)
      (call $arguments (i32.const 0))
      (local.set $at (i32.load (i32.const 0)))
      (local.set $left (i32.load (i32.const 4)))
      (loop $next
        (if (local.tee $left (i32.sub (local.get $left) (i32.const 1))) (then
          (local.set $at (i32.add (local.get $at) (i32.const 8)))
          (call $greet (i32.load (local.get $at)) (i32.load offset=4 (local.get $at)))
          (br $next))))
      ;; It fails if there was nobody to greet.
      (i32.eq (i32.load (i32.const 4)) (i32.const 1))))
  (core instance $main (instantiate $main
    (with "libc" (instance $libc))
    (with "wasi:cli/exit@0.2.0" (instance (export "exit" (func $exit))))
    (with "host" (instance
      (export "arguments" (func $arguments)) (export "stdout" (func $stdout)) (export "write" (func $write))
      (export "timer" (func $timer)) (export "block" (func $block))))))

  (func $run (result (result)) (canon lift (core func $main "run")))
  (instance $command (export "run" (func $run)))
  (export "wasi:cli/run@0.2.0" (instance $command)))
