// RUN: atoll opt --tf-region-control-flow-to-functional --split-input-file %s | FileCheck %s

// CHECK: func.func private @tf.IfRegion_else(%arg0: tensor<f32>)
// CHECK-NEXT: return %arg0
// CHECK: func.func private @tf.IfRegion_then(%arg0: tensor<f32>)
// CHECK-NEXT: "tf.Neg"(%arg0)
// CHECK: "tf.If"(%arg0, %arg1) <{else_branch = @tf.IfRegion_else, is_stateless = true, then_branch = @tf.IfRegion_then}>
func.func @branch(%p: tensor<i1>, %x: tensor<f32>) -> tensor<f32> {
  %0 = "tf.IfRegion"(%p) ({
    %1 = "tf.Neg"(%x) : (tensor<f32>) -> tensor<f32>
    "tf.Yield"(%1) : (tensor<f32>) -> ()
  }, {
    "tf.Yield"(%x) : (tensor<f32>) -> ()
  }) {is_stateless = true} : (tensor<i1>) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

// A captured value is carried unchanged, but a constant is copied in.
// CHECK: @tf.WhileRegion_body(%arg0: tensor<i32>, %arg1: tensor<i32>)
// CHECK-NEXT: "tf.Const"
// CHECK: return %0, %arg1
// CHECK: @tf.WhileRegion_cond
// CHECK: return %0 : tensor<i1>
// CHECK: %0:2 = "tf.While"(%arg0, %arg1)
// CHECK-NEXT: return %0#0
func.func @loop(%start: tensor<i32>, %limit: tensor<i32>) -> tensor<i32> {
  %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %0 = "tf.WhileRegion"(%start) ({
  ^bb0(%i: tensor<i32>):
    %go = "tf.Less"(%i, %limit) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tf.Yield"(%go, %i) : (tensor<i1>, tensor<i32>) -> ()
  }, {
  ^bb0(%i: tensor<i32>):
    %next = "tf.AddV2"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    "tf.Yield"(%next) : (tensor<i32>) -> ()
  }) {is_stateless = true} : (tensor<i32>) -> tensor<i32>
  return %0 : tensor<i32>
}

// -----

// Regions that only call give their callees, but not if they pass different values.
// CHECK-LABEL: func.func @calls
// CHECK-NEXT: "tf.Case"(%arg0, %arg1) <{branches = [@f, @f]
// CHECK-NEXT: "tf.Case"(%arg0, %arg1, %arg2) <{branches = [@tf.CaseRegion_branch0, @tf.CaseRegion_branch1]
func.func @calls(%i: tensor<i32>, %x: tensor<2xf32>, %y: tensor<*xf32>) {
  "tf.CaseRegion"(%i) ({
    %0 = "tf.Cast"(%x) : (tensor<2xf32>) -> tensor<*xf32>
    func.call @f(%0) : (tensor<*xf32>) -> ()
    "tf.Yield"() : () -> ()
  }, {
    %0 = "tf.Cast"(%x) : (tensor<2xf32>) -> tensor<*xf32>
    func.call @f(%0) : (tensor<*xf32>) -> ()
    "tf.Yield"() : () -> ()
  }) {is_stateless = false} : (tensor<i32>) -> ()
  "tf.CaseRegion"(%i) ({
    %0 = "tf.Cast"(%x) : (tensor<2xf32>) -> tensor<*xf32>
    func.call @f(%0) : (tensor<*xf32>) -> ()
    "tf.Yield"() : () -> ()
  }, {
    func.call @f(%y) : (tensor<*xf32>) -> ()
    "tf.Yield"() : () -> ()
  }) {is_stateless = false} : (tensor<i32>) -> ()
  return
}
func.func private @f(tensor<*xf32>)
