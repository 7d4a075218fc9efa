;; Components inside another, one with two instances, a `post-return` and a type from outside.
(component $outer
  (type $number u32)
  (component $doubler
    (alias outer $outer $number (type $number))
    (core module $m
      (func $double (export "double") (param i32) (result i32) (i32.shl (local.get 0) (i32.const 1)))
      (func $tidy (export "tidy") (param i32)))
    (core instance $m (instantiate $m))
    (func (export "double") (param "n" $number) (result $number)
      (canon lift (core func $m "double") (post-return (core func $m "tidy")))))
  (instance $first (instantiate $doubler))
  (instance $second (instantiate $doubler))
  (component $caller
    (import "first" (func $first (param "n" u32) (result u32)))
    (import "second" (func $second (param "n" u32) (result u32)))
    (core func $first (canon lower (func $first)))
    (core func $second (canon lower (func $second)))
    (core module $main
      (import "" "first" (func $first (param i32) (result i32)))
      (import "" "second" (func $second (param i32) (result i32)))
      (func $quadruple (export "quadruple") (param i32) (result i32) (call $second (call $first (local.get 0)))))
    (core instance $main
      (instantiate $main (with "" (instance (export "first" (func $first)) (export "second" (func $second))))))
    (func (export "quadruple") (param "n" u32) (result u32) (canon lift (core func $main "quadruple"))))
  (instance $caller
    (instantiate $caller (with "first" (func $first "double")) (with "second" (func $second "double"))))
  (export "quadruple" (func $caller "quadruple")))
