// RUN: atoll opt --tf-saved-model-optimize-global-tensors --split-input-file %s | FileCheck %s

// CHECK: "tf_saved_model.global_tensor"() <{sym_name = "bias"
module attributes {tf_saved_model.semantics} {
  "tf_saved_model.global_tensor"() {is_mutable, sym_name = "bias", type = tensor<i32>, value = dense<7> : tensor<i32>} : () -> ()
  func.func @get(%bias: tensor<!tf_type.resource<tensor<i32>>> {tf_saved_model.bound_input = @bias})
      -> (tensor<i32> {tf_saved_model.index_path = ["y"]}) attributes {tf_saved_model.exported_names = ["get"]} {
    %0 = "tf.ReadVariableOp"(%bias) : (tensor<!tf_type.resource<tensor<i32>>>) -> tensor<i32>
    return %0 : tensor<i32>
  }
}

// -----

// Both variables reach the write, since the loop swaps them. The third is not used at all.
// CHECK: <{is_mutable, sym_name = "a"
// CHECK-NEXT: <{is_mutable, sym_name = "b"
// CHECK-NEXT: func.func @swap
// CHECK-NOT: @idle
!var = tensor<!tf_type.resource<tensor<i1>>>
module attributes {tf_saved_model.semantics} {
  "tf_saved_model.global_tensor"() {is_mutable, sym_name = "a", type = tensor<i1>, value = dense<true> : tensor<i1>} : () -> ()
  "tf_saved_model.global_tensor"() {is_mutable, sym_name = "b", type = tensor<i1>, value = dense<true> : tensor<i1>} : () -> ()
  "tf_saved_model.global_tensor"() {is_mutable, sym_name = "idle", type = tensor<i1>, value = dense<true> : tensor<i1>} : () -> ()
  func.func @swap(%a: !var {tf_saved_model.bound_input = @a}, %b: !var {tf_saved_model.bound_input = @b},
                  %idle: !var {tf_saved_model.bound_input = @idle}) attributes {tf_saved_model.exported_names = ["swap"]} {
    %0:2 = "tf.While"(%a, %b) {cond = @first, body = @clear_first, is_stateless = false} : (!var, !var) -> (!var, !var)
    return
  }
  func.func private @first(%x: !var, %y: !var) -> tensor<i1> {
    %0 = "tf.ReadVariableOp"(%x) : (!var) -> tensor<i1>
    return %0 : tensor<i1>
  }
  func.func private @clear_first(%x: !var, %y: !var) -> (!var, !var) {
    %no = "tf.Const"() {value = dense<false> : tensor<i1>} : () -> tensor<i1>
    "tf.AssignVariableOp"(%x, %no) : (!var, tensor<i1>) -> ()
    return %y, %x : !var, !var
  }
}
