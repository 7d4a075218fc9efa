// The host calls back through js.FuncOf and through an export. Both callees are suspended before they call leaf.
package main

import (
	"runtime"
	"syscall/js"
)

//go:noinline
func leaf() {}

func handle(js.Value, []js.Value) any {
	runtime.Gosched()
	leaf()
	return nil
}

//go:wasmexport add
func add(value int32) int32 {
	runtime.Gosched()
	leaf()
	return value + 1
}

func main() {
	js.FuncOf(handle).Invoke()
	js.Global().Call("callExport")
	leaf()
}
