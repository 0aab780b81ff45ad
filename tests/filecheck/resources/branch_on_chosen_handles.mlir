// RUN: atoll opt --tf-branch-on-chosen-handles %s | FileCheck %s

// CHECK: func.func @get(%{{.*}}: tensor<i1> {{.*}}, %[[A:.*]]: {{.*}}@a}, %[[B:.*]]: {{.*}}@b})
// CHECK: (tensor<i1>) -> tensor<i32>
// CHECK: "tf.Equal"
// CHECK-DAG: "tf.ReadVariableOp"(%[[A]])
// CHECK-DAG: "tf.ReadVariableOp"(%[[B]])
!var = tensor<!tf_type.resource<tensor<f32>>>
module attributes {tf_saved_model.semantics} {
  "tf_saved_model.global_tensor"() {sym_name = "a", type = tensor<f32>, value = dense<1.0> : tensor<f32>} : () -> ()
  "tf_saved_model.global_tensor"() {sym_name = "b", type = tensor<f32>, value = dense<2.0> : tensor<f32>} : () -> ()
  func.func @get(%flag: tensor<i1> {tf_saved_model.index_path = ["flag"]},
                 %a: !var {tf_saved_model.bound_input = @a}, %b: !var {tf_saved_model.bound_input = @b})
      -> (tensor<f32> {tf_saved_model.index_path = ["y"]}) attributes {tf_saved_model.exported_names = ["get"]} {
    %chosen = "tf.IfRegion"(%flag) ({
      "tf.Yield"(%a) : (!var) -> ()
    }, {
      "tf.Yield"(%b) : (!var) -> ()
    }) {is_stateless = true} : (tensor<i1>) -> !var
    %0 = "tf.ReadVariableOp"(%chosen) : (!var) -> tensor<f32>
    return %0 : tensor<f32>
  }
}
