// RUN: atoll opt --split-input-file --verify-diagnostics --tf-tensor-array-ops-decomposition %s | FileCheck %s

// CHECK-LABEL: @write_and_read
// CHECK: %[[ARRAY:.*]] = "tf.MlirLocalVarOp"() : () -> tensor<!tf_type.resource<tensor<4x2xf32>>>
// CHECK: %[[WRITTEN:.*]] = "tf.XlaDynamicUpdateSlice"
// CHECK: "tf.AssignVariableOp"(%[[ARRAY]], %[[WRITTEN]])
// CHECK: "tf.Slice"
func.func @write_and_read(%i: tensor<i32>, %x: tensor<2xf32>) -> tensor<2xf32> {
  %four = "tf.Const"() {value = dense<4> : tensor<i32>} : () -> tensor<i32>
  %array, %flow = "tf.TensorArrayV3"(%four) {dtype = f32} : (tensor<i32>) -> (tensor<!tf_type.resource>, tensor<f32>)
  %written = "tf.TensorArrayWriteV3"(%array, %i, %x, %flow) : (tensor<!tf_type.resource>, tensor<i32>, tensor<2xf32>, tensor<f32>) -> tensor<f32>
  %y = "tf.TensorArrayReadV3"(%array, %i, %written) : (tensor<!tf_type.resource>, tensor<i32>, tensor<f32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

// A function gets the gradient's variable along with the array's, and writes to a gradient add up.
// CHECK-LABEL: @gradient_in_calls
// CHECK: %[[ARRAY:.*]] = "tf.MlirLocalVarOp"
// CHECK: %[[GRADIENT:.*]] = "tf.MlirLocalVarOp"
// CHECK-COUNT-2: call @add_to_gradient(%[[ARRAY]], %{{.*}}, %{{.*}}, %[[GRADIENT]])
// CHECK: "tf.ReadVariableOp"(%[[GRADIENT]])
// CHECK: func private @add_to_gradient
// CHECK: "tf.AddV2"
func.func @gradient_in_calls(%i: tensor<i32>, %x: tensor<2xf32>) -> tensor<2xf32> {
  %four = "tf.Const"() {value = dense<4> : tensor<i32>} : () -> tensor<i32>
  %array, %flow = "tf.TensorArrayV3"(%four) {dtype = f32} : (tensor<i32>) -> (tensor<!tf_type.resource>, tensor<f32>)
  func.call @add_to_gradient(%array, %i, %x) : (tensor<!tf_type.resource>, tensor<i32>, tensor<2xf32>) -> ()
  func.call @add_to_gradient(%array, %i, %x) : (tensor<!tf_type.resource>, tensor<i32>, tensor<2xf32>) -> ()
  %gradient:2 = "tf.TensorArrayGradV3"(%array, %flow) {source = "loss"} : (tensor<!tf_type.resource>, tensor<f32>) -> (tensor<!tf_type.resource>, tensor<f32>)
  %y = "tf.TensorArrayReadV3"(%gradient#0, %i, %gradient#1) : (tensor<!tf_type.resource>, tensor<i32>, tensor<f32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
func.func private @add_to_gradient(%array: tensor<!tf_type.resource>, %i: tensor<i32>, %x: tensor<2xf32>) {
  %flow = "tf.Const"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
  %gradient:2 = "tf.TensorArrayGradV3"(%array, %flow) {source = "loss"} : (tensor<!tf_type.resource>, tensor<f32>) -> (tensor<!tf_type.resource>, tensor<f32>)
  %done = "tf.TensorArrayWriteV3"(%gradient#0, %i, %x, %gradient#1) : (tensor<!tf_type.resource>, tensor<i32>, tensor<2xf32>, tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @handle_escapes(%n: tensor<i32>) {
  %array, %flow = "tf.TensorArrayV3"(%n) {dtype = f32} : (tensor<i32>) -> (tensor<!tf_type.resource>, tensor<f32>)
  // expected-error @+1 {{takes the handle of a TensorArray}}
  "tf.DestroyResourceOp"(%array) : (tensor<!tf_type.resource>) -> ()
  return
}
