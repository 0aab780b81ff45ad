// RUN: atoll opt --tf-saved-model-rank-global-tensors %s | FileCheck %s

// CHECK: type = tensor<?xi32>
// CHECK: tensor<!tf_type.resource<tensor<?xi32>>>
module attributes {tf_saved_model.semantics} {
  "tf_saved_model.global_tensor"() {is_mutable, sym_name = "log", type = tensor<*xi32>, value = dense<[1, 2]> : tensor<2xi32>} : () -> ()
  func.func @f(%log: tensor<!tf_type.resource<tensor<*xi32>>> {tf_saved_model.bound_input = @log})
      attributes {tf_saved_model.exported_names = ["f"]} {
    return
  }
}
