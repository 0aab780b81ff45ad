// RUN: atoll opt --tf-promote-var-handles-to-args %s | FileCheck %s

// CHECK: func.func @get(%arg0: tensor<!tf_type.resource<tensor<i32>>> {tf.resource_name = "step"})
// CHECK-NEXT: "tf.ReadVariableOp"(%arg0)
func.func @get() -> tensor<i32> {
  %var = "tf.VarHandleOp"() {shared_name = "step"} : () -> tensor<!tf_type.resource<tensor<i32>>>
  %0 = "tf.ReadVariableOp"(%var) : (tensor<!tf_type.resource<tensor<i32>>>) -> tensor<i32>
  return %0 : tensor<i32>
}
