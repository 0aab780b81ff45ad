module attributes {tf.versions = {min_consumer = 12 : i64, producer = 2474 : i64}, tf_saved_model.semantics} {
  "tf_saved_model.global_tensor"() <{is_mutable, sym_name = "total", type = tensor<2xf32>, value = dense<[1.000000e+00, 2.000000e+00]> : tensor<2xf32>}> : () -> ()
  func.func @serving_default(%arg0: tensor<2x2xf32> {tf_saved_model.index_path = ["x"]}, %arg1: tensor<!tf_type.resource<tensor<2xf32>>> {tf_saved_model.bound_input = @total}) -> (tensor<2xf32> {tf_saved_model.index_path = ["y"]}) attributes {tf_saved_model.exported_names = ["serving_default"]} {
    %0 = "tf.ReadVariableOp"(%arg1) : (tensor<!tf_type.resource<tensor<2xf32>>>) -> tensor<2xf32>
    %cst = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %cst_0 = "tf.Const"() <{value = dense<2> : tensor<i32>}> : () -> tensor<i32>
    %cst_1 = "tf.Const"() <{value = dense<5.000000e-01> : tensor<f32>}> : () -> tensor<f32>
    %cst_2 = "tf.Const"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %1:2 = "tf.WhileRegion"(%cst, %0) <{is_stateless = false, parallel_iterations = 10 : i64}> ({
    ^bb0(%arg2: tensor<i32>, %arg3: tensor<2xf32>):
      %2 = "tf.Less"(%arg2, %cst_0) : (tensor<i32>, tensor<i32>) -> tensor<i1>
      "tf.Yield"(%2) : (tensor<i1>) -> ()
    }, {
    ^bb0(%arg2: tensor<i32>, %arg3: tensor<2xf32>):
      %2 = "tf.GatherV2"(%arg0, %arg2, %cst) : (tensor<2x2xf32>, tensor<i32>, tensor<i32>) -> tensor<2xf32>
      %3 = "tf.Mul"(%cst_1, %arg3) : (tensor<f32>, tensor<2xf32>) -> tensor<2xf32>
      %4 = "tf.AddV2"(%3, %2) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
      %5 = "tf.AddV2"(%arg2, %cst_2) : (tensor<i32>, tensor<i32>) -> tensor<i32>
      "tf.Yield"(%5, %4) : (tensor<i32>, tensor<2xf32>) -> ()
    }) {_lower_using_switch_merge = true, _num_original_outputs = 5 : i64, _read_only_resource_inputs = []} : (tensor<i32>, tensor<2xf32>) -> (tensor<i32>, tensor<2xf32>)
    "tf.AssignVariableOp"(%arg1, %1#1) : (tensor<!tf_type.resource<tensor<2xf32>>>, tensor<2xf32>) -> ()
    return %1#1 : tensor<2xf32>
  }
}
