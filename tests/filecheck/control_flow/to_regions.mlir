// RUN: atoll opt --tf-functional-control-flow-to-regions --split-input-file %s | FileCheck %s
// RUN: atoll opt --tf-functional-control-flow-to-regions=allow-passthrough-args --split-input-file %s | FileCheck %s --check-prefix=PASS

// CHECK-LABEL: @branch
// CHECK-NEXT: %0 = "tf.IfRegion"(%arg0) <{_else_func_name = "g", _then_func_name = "f", is_stateless = true}>
// CHECK-NEXT: func.call @f(%arg1)
// CHECK: func.call @g(%arg1)
func.func @branch(%p: tensor<i1>, %x: tensor<f32>) -> tensor<f32> {
  %0 = "tf.If"(%p, %x) {then_branch = @f, else_branch = @g, is_stateless = true} : (tensor<i1>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
func.func private @f(tensor<f32>) -> tensor<f32>
func.func private @g(tensor<f32>) -> tensor<f32>

// -----

// The regions take what the functions take, since a loop may change a shape. Any tensor may be a condition.
// CHECK-LABEL: @loop
// CHECK: ^bb0(%arg1: tensor<?xf32>):
// CHECK: %2 = "tf.ToBool"(%1)
// CHECK-NEXT: "tf.Yield"(%2) :
// CHECK: func.call @grow(%arg1)
// CHECK: {device = "/gpu:0"}
// PASS: "tf.Yield"(%2, %arg1)
func.func @loop(%x: tensor<1xf32>) -> tensor<?xf32> {
  %0 = "tf.While"(%x) {cond = @test, body = @grow, device = "/gpu:0"} : (tensor<1xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}
func.func private @test(tensor<?xf32>) -> tensor<i32>
func.func private @grow(tensor<?xf32>) -> tensor<?xf32>

// -----

// CHECK-LABEL: @cases
// CHECK-NEXT: "tf.CaseRegion"(%arg0)
// CHECK-NEXT: %0 = "tf.Cast"(%arg1) <{Truncate = false}> : (tensor<2xf32>) -> tensor<*xf32>
// CHECK-NEXT: func.call @use(%0)
func.func @cases(%i: tensor<i32>, %x: tensor<2xf32>) {
  "tf.Case"(%i, %x) {branches = [@use], is_stateless = false} : (tensor<i32>, tensor<2xf32>) -> ()
  return
}
func.func private @use(tensor<*xf32>)
