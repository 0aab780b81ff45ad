// RUN: atoll opt --tf-tpu-variable-runtime-reformatting --split-input-file %s | FileCheck %s

// CHECK-LABEL: func @main
// CHECK-COUNT-2: "tf.VarHandleOp"
// CHECK: metadata = "\0A\040\02@\00"
// CHECK: "tf.TPUReshardVariables"
// CHECK: "tf.TPUExecuteAndUpdateVariables"
// CHECK: "tf.Yield"
// CHECK: tf_device.replicate([%{{.*}}] as %[[STATE:.*]]: {{.*}}, %arg1 as %[[W:.*]]: tensor<!tf_type.resource>)
// CHECK: "tf.TPUReshardVariables"(%[[W]], %cst, %[[STATE]])
func.func @main(%more: tensor<i1>, %w: tensor<!tf_type.resource>) {
  "tf.WhileRegion"() ({
    "tf.Yield"(%more) : (tensor<i1>) -> ()
  }, {
    %key = "tf_device.launch"() ({
      %0:2 = "tf._TPUCompileMlir"() {metadata = "\0A\00"} : () -> (tensor<!tf_type.string>, tensor<3x!tf_type.string>)
      tf_device.return %0#1 : tensor<3x!tf_type.string>
    }) {device = "CPU:0"} : () -> tensor<3x!tf_type.string>
    tf_device.replicate(%w as %v: tensor<!tf_type.resource>) {n = 2 : i32, _mirrored_variable_indices = [0], devices = {TPU_REPLICATED_CORE_0 = ["TPU:0", "TPU:1"]}} {
      "tf.TPUExecuteAndUpdateVariables"(%v, %key) {device_var_reads_indices = [0], device_var_updates_indices = [0]} : (tensor<!tf_type.resource>, tensor<3x!tf_type.string>) -> ()
    }
    "tf.Yield"() : () -> ()
  }) {is_stateless = false} : () -> ()
  return
}

// -----

// CHECK-LABEL: func @the_condition_reads_it
// CHECK-NOT: TPUReshardVariables
func.func @the_condition_reads_it(%w: tensor<!tf_type.resource>) {
  %alias = "tf.Identity"(%w) : (tensor<!tf_type.resource>) -> tensor<!tf_type.resource>
  "tf.WhileRegion"() ({
    %more = "tf.ReadVariableOp"(%alias) : (tensor<!tf_type.resource>) -> tensor<i1>
    "tf.Yield"(%more) : (tensor<i1>) -> ()
  }, {
    %key = "tf_device.launch"() ({
      %0:2 = "tf._TPUCompileMlir"() {metadata = "\0A\00"} : () -> (tensor<!tf_type.string>, tensor<3x!tf_type.string>)
      tf_device.return %0#1 : tensor<3x!tf_type.string>
    }) {device = "CPU:0"} : () -> tensor<3x!tf_type.string>
    tf_device.replicate(%w as %v: tensor<!tf_type.resource>) {n = 2 : i32, _mirrored_variable_indices = [0], devices = {TPU_REPLICATED_CORE_0 = ["TPU:0", "TPU:1"]}} {
      "tf.TPUExecuteAndUpdateVariables"(%v, %key) {device_var_reads_indices = [0], device_var_updates_indices = [0]} : (tensor<!tf_type.resource>, tensor<3x!tf_type.string>) -> ()
    }
    "tf.Yield"() : () -> ()
  }) {is_stateless = false} : () -> ()
  return
}
