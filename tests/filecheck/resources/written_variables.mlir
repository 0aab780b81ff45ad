// RUN: atoll opt --tf-resource-analyzer-test --verify-diagnostics %s

!var = tensor<!tf_type.resource<tensor<i32>>>
func.func @copy() {
  // expected-remark@+1 {{shared_name: "from", is_potentially_written: false}}
  %from = "tf.VarHandleOp"() {shared_name = "from"} : () -> !var
  // expected-remark@+1 {{shared_name: "to", is_potentially_written: true}}
  %to = "tf.VarHandleOp"() {shared_name = "to"} : () -> !var
  %0 = "tf.ReadVariableOp"(%from) : (!var) -> tensor<i32>
  "tf.AssignVariableOp"(%to, %0) : (!var, tensor<i32>) -> ()
  return
}
