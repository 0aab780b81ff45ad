// RUN: atoll opt --symbol-dce %s | FileCheck %s

// CHECK: func @main
// CHECK: func private @used
// CHECK-NOT: @unused
func.func @main() {
  call @used() : () -> ()
  return
}
func.func private @used()
func.func private @unused()
