// RUN: atoll opt --tf-localize-var-handles %s | FileCheck %s

!var = tensor<!tf_type.resource<tensor<i32>>>
func.func @main() -> tensor<i32> {
  %var = "tf.VarHandleOp"() {shared_name = "step"} : () -> !var
  %0 = func.call @get(%var) : (!var) -> tensor<i32>
  return %0 : tensor<i32>
}
// CHECK: func.func private @get
// CHECK-NEXT: %[[VAR:.*]] = "tf.VarHandleOp"() <{shared_name = "step"}>
// CHECK-NEXT: "tf.ReadVariableOp"(%[[VAR]])
func.func private @get(%var: !var) -> tensor<i32> {
  %0 = "tf.ReadVariableOp"(%var) : (!var) -> tensor<i32>
  return %0 : tensor<i32>
}
