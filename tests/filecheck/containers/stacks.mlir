// RUN: atoll opt --split-input-file --verify-diagnostics --tf-stack-ops-decomposition %s | FileCheck %s

// CHECK-LABEL: @push_and_pop
// CHECK: %[[ROWS:.*]] = "tf.MlirLocalVarOp"() : () -> tensor<!tf_type.resource<tensor<4x2xf32>>>
// CHECK: %[[SIZE:.*]] = "tf.MlirLocalVarOp"() : () -> tensor<!tf_type.resource<tensor<1xi32>>>
// CHECK: %[[PUSHED:.*]] = "tf.XlaDynamicUpdateSlice"
// CHECK: "tf.AssignVariableOp"(%[[ROWS]], %[[PUSHED]])
// CHECK: %[[LESS:.*]] = "tf.Sub"
// CHECK: "tf.AssignVariableOp"(%[[SIZE]], %[[LESS]])
func.func @push_and_pop(%i: tensor<i32>, %x: tensor<2xf32>) -> tensor<2xf32> {
  %four = "tf.Const"() {value = dense<4> : tensor<i32>} : () -> tensor<i32>
  %stack = "tf.StackV2"(%four) {elem_type = f32} : (tensor<i32>) -> tensor<!tf_type.resource>
  %pushed = "tf.StackPushV2"(%stack, %x) : (tensor<!tf_type.resource>, tensor<2xf32>) -> tensor<2xf32>
  %top = "tf.StackPopV2"(%stack) : (tensor<!tf_type.resource>) -> tensor<2xf32>
  return %top : tensor<2xf32>
}

// -----

func.func @either_stack(%n: tensor<i32>) {
  %a = "tf.StackV2"(%n) {elem_type = f32} : (tensor<i32>) -> tensor<!tf_type.resource>
  %b = "tf.StackV2"(%n) {elem_type = f32} : (tensor<i32>) -> tensor<!tf_type.resource>
  func.call @close(%a) : (tensor<!tf_type.resource>) -> ()
  func.call @close(%b) : (tensor<!tf_type.resource>) -> ()
  return
}
func.func private @close(%stack: tensor<!tf_type.resource>) {
  // expected-error @+1 {{uses a stack that is known only at run time}}
  "tf.StackCloseV2"(%stack) : (tensor<!tf_type.resource>) -> ()
  return
}
