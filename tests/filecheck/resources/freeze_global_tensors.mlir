// RUN: atoll opt --tf-saved-model-freeze-global-tensors --split-input-file --verify-diagnostics %s | FileCheck %s

// CHECK-NOT: global_tensor
// CHECK: func.func @get()
// CHECK-NEXT: dense<7>
module attributes {tf_saved_model.semantics} {
  "tf_saved_model.global_tensor"() {sym_name = "bias", type = tensor<i32>, value = dense<7> : tensor<i32>} : () -> ()
  func.func @get(%bias: tensor<!tf_type.resource<tensor<i32>>> {tf_saved_model.bound_input = @bias})
      -> (tensor<i32> {tf_saved_model.index_path = ["y"]}) attributes {tf_saved_model.exported_names = ["get"]} {
    %0 = "tf.ReadVariableOp"(%bias) : (tensor<!tf_type.resource<tensor<i32>>>) -> tensor<i32>
    return %0 : tensor<i32>
  }
}

// -----

// CHECK: func.func @embed(%[[ROW:.*]]: tensor<i32> {tf_saved_model.index_path = ["row"]})
// CHECK-NEXT: call @pick(%[[ROW]]) : (tensor<i32>) -> tensor<i32>
// CHECK: func.func private @pick(%[[I:.*]]: tensor<i32>) -> tensor<i32>
// CHECK-NEXT: %[[TABLE:.*]] = "tf.Const"() <{value = dense<[4, 5]>
// CHECK: "tf.GatherV2"(%[[TABLE]], %[[I]],
!var = tensor<!tf_type.resource<tensor<2xi32>>>
module attributes {tf_saved_model.semantics} {
  "tf_saved_model.global_tensor"() {sym_name = "rows", type = tensor<2xi32>, value = dense<[4, 5]> : tensor<2xi32>} : () -> ()
  func.func @embed(%row: tensor<i32> {tf_saved_model.index_path = ["row"]}, %rows: !var {tf_saved_model.bound_input = @rows})
      -> (tensor<i32> {tf_saved_model.index_path = ["y"]}) attributes {tf_saved_model.exported_names = ["embed"]} {
    %0:2 = func.call @pick(%rows, %row) : (!var, tensor<i32>) -> (!var, tensor<i32>)
    return %0#1 : tensor<i32>
  }
  func.func private @pick(%rows: !var, %row: tensor<i32>) -> (!var, tensor<i32>) {
    %0 = "tf.ResourceGather"(%rows, %row) : (!var, tensor<i32>) -> tensor<i32>
    return %rows, %0 : !var, tensor<i32>
  }
}

// -----

!var = tensor<!tf_type.resource<tensor<i32>>>
module attributes {tf_saved_model.semantics} {
  "tf_saved_model.global_tensor"() {sym_name = "n", type = tensor<i32>, value = dense<0> : tensor<i32>} : () -> ()
  func.func @count(%n: !var {tf_saved_model.bound_input = @n}) attributes {tf_saved_model.exported_names = ["count"]} {
    // expected-error@+1 {{may write a variable that is marked immutable}}
    %0 = "tf.ResourceCountUpTo"(%n) {limit = 9} : (!var) -> tensor<i32>
    return
  }
}
