// RUN: atoll opt --canonicalize --split-input-file --verify-diagnostics %s | FileCheck %s

// CHECK-LABEL: func @values_that_only_pass_through
// CHECK-NEXT: %[[ON_DEVICE:.*]] = "tf_device.cluster"
// CHECK-NEXT: tf_device.return %arg1 : tensor<f32>
// CHECK: return %arg0, %[[ON_DEVICE]]
func.func @values_that_only_pass_through(%text: tensor<!tf_type.string>, %x: tensor<f32>) -> (tensor<!tf_type.string>, tensor<f32>) {
  %same = "tf_device.launch"() ({
    tf_device.return %x : tensor<f32>
  }) {device = "CPU:0"} : () -> tensor<f32>
  %r:2 = "tf_device.cluster"() ({
    tf_device.return %text, %same : tensor<!tf_type.string>, tensor<f32>
  }) : () -> (tensor<!tf_type.string>, tensor<f32>)
  return %r#0, %r#1 : tensor<!tf_type.string>, tensor<f32>
}

// -----

func.func @too_few_devices() {
  // expected-error@+1 {{needs 3 devices for 'CORE'}}
  tf_device.replicate {n = 3 : i32, devices = {CORE = ["TPU:0"]}} {}
  return
}

// -----

func.func @a_result_from_nowhere() {
  // expected-error@+1 {{has 1 results, but 0 returned values}}
  %0 = "tf_device.parallel_execute"() ({
    tf_device.return
  }) : () -> tensor<f32>
  return
}

// -----

func.func @no_such_program() {
  // expected-error@+1 {{names @missing}}
  "tf_device.cluster_func"() {func = @missing} : () -> ()
  return
}
