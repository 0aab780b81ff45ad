// RUN: atoll opt --tf-saved-model-run-initializers %s | FileCheck %s

// CHECK-NOT: session_initializer
// CHECK: sym_name = "area", type = tensor<i32>, value = dense<9>
// CHECK-NOT: @init
!var = tensor<!tf_type.resource<tensor<i32>>>
module attributes {tf_saved_model.semantics} {
  "tf_saved_model.session_initializer"() {initializers = [@init]} : () -> ()
  "tf_saved_model.global_tensor"() {is_mutable, sym_name = "area", type = tensor<i32>} : () -> ()
  func.func @init(%area: !var {tf_saved_model.bound_input = @area}) attributes {tf_saved_model.exported_names = ["init"]} {
    %side = "tf.Const"() {value = dense<3> : tensor<i32>} : () -> tensor<i32>
    %0 = "tf.Square"(%side) : (tensor<i32>) -> tensor<i32>
    "tf.AssignVariableOp"(%area, %0) : (!var, tensor<i32>) -> ()
    "tf.WriteToSomeLog"(%0) : (tensor<i32>) -> ()
    return
  }
  func.func @get(%area: !var {tf_saved_model.bound_input = @area}) -> (tensor<i32> {tf_saved_model.index_path = ["y"]})
      attributes {tf_saved_model.exported_names = ["get"]} {
    %0 = "tf.ReadVariableOp"(%area) : (!var) -> tensor<i32>
    return %0 : tensor<i32>
  }
}
