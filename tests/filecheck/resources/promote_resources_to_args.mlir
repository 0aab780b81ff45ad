// RUN: atoll opt --tf-promote-resources-to-args %s | FileCheck %s

// CHECK: func.func @main(%arg0: tensor<i32>, %arg1: tensor<i32> {tf.aliasing_output = 1 : i64, tf.resource_name = "last"})
// CHECK-NEXT: return %arg1, %arg0
func.func @main(%x: tensor<i32>) -> tensor<i32> {
  %var = "tf.VarHandleOp"() {shared_name = "last"} : () -> tensor<!tf_type.resource<tensor<i32>>>
  %0 = "tf.ReadVariableOp"(%var) : (tensor<!tf_type.resource<tensor<i32>>>) -> tensor<i32>
  "tf.AssignVariableOp"(%var, %x) : (tensor<!tf_type.resource<tensor<i32>>>, tensor<i32>) -> ()
  return %0 : tensor<i32>
}
